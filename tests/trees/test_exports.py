"""The exports that people read, and that users' text stays text in them."""

import csv
import io
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from itertools import combinations
from xml.etree import ElementTree

import polars as pl
import pytest

from tallytree_core.export import cards, export
from tallytree_core.export.files import csv_text, write_frame
from tallytree_core.export.layout import cells
from tallytree_core.export.segments import segment_table
from tallytree_core.scoring.scorer import Scorer
from tallytree_schemas.datasets import ReadOptions
from tallytree_schemas.errors import InvalidRequest
from tests.trees.planted import AWKWARD, counted, frame_of, grow, plant

SVG = "{http://www.w3.org/2000/svg}"
LEVELS = counted(low=(50, 0), mid=(0, 50), high=(0, 50))
NAME = "</title><script>\"\\\x1b[2J\u202e'''"


@pytest.fixture(scope="module")
def awkward():
    """A branch and a class for each awkward value, under awkward names."""
    frame = pl.DataFrame({NAME: AWKWARD * 40, f"={NAME}": AWKWARD * 40})
    return grow(frame, target=f"={NAME}", alpha_merge=1)


@pytest.fixture(scope="module")
def crowded():
    """Two branches of 2,000 long values each."""
    values = [f"{'a long value ' * 3}{number}" for number in range(4000)]
    frame = pl.DataFrame({"a long name " * 20 + "x": values * 3, "y": ["no", "yes"] * 6000})
    return grow(frame, predictors=frame.columns[:1], force_first=frame.columns[0])


def test_text():
    assert export(grow(LEVELS, order={"x": ["low", "mid", "high"]})) == (
        "CHAID tree for y: 150 rows in 2 segments\n"
        "\n"
        "                  node  rows  predicted    yes              split\n"
        "all rows             0   150  yes        66.7%  ██████▋     p = 3.5e-34\n"
        "├─ x = low           1    50  no            0%\n"
        "└─ x = mid, high     2   100  yes         100%  ██████████\n"
        "\n"
        "Risk        0% ± 0% misclassified in training\n"
        "Importance  x 100%\n"
    )


@pytest.mark.parametrize("format", ["text", "rules", "segments", "json", "svg", "dot"])
def test_ordered_text_reads_in_its_order(format):
    assert "mid, high" in export(grow(LEVELS, order={"x": ["low", "mid", "high"]}), format)


@pytest.mark.parametrize("format", ["text", "svg"])
def test_a_root_alone_says_why(format):
    tree = grow(counted(a=(5, 5), b=(1, 0)))
    assert tree.nodes[0].stop_reason in export(tree, format)


def test_rules_merge_the_ranges_of_a_path():
    frame = pl.DataFrame({"age": [*range(18, 78)] * 20}).with_columns(y=pl.col("age").is_between(30, 47))
    tree = grow(frame)
    assert [node.rule for node in tree.nodes[1:]] == [["age is at most 29"], ["age is 30 to 47"], ["age is over 47"]]
    assert "Node 2: 360 rows, 30.0% of all\n  If   age is 30 to 47\n  then y is true (100%).\n" in export(tree, "rules")
    deep = plant(frame_of(300, 3), 3)
    assert max(node.depth - len(node.rule) for node in deep.nodes) > 0
    assert all(len(node.rule) == len(node.where) for node in deep.nodes)


def test_the_word_missing_is_not_the_missing_value():
    frame = pl.DataFrame(
        {"x": ["missing", None, "a, b"] * 50, "z": [1, 1, 1] * 49 + [2] * 3, "y": ["p", "q", "r"] * 50}
    )
    assert {node.label for node in grow(frame).nodes[1:]} == {'"missing"', "missing", '"a, b"'}


def test_long_lists_are_cut_for_the_eye_and_whole_in_rules(crowded):
    lines = export(crowded).splitlines()
    assert len(lines) < 20
    assert max(map(cells, lines)) <= 110
    assert "1,999 more" in export(crowded, "svg")
    assert " ".join(export(crowded, "rules").split()).count("a long value") == 3 * 4000


@pytest.mark.parametrize("format", ["text", "rules", "svg", "dot", "python", "segments"])
def test_no_control_character_reaches_a_terminal(awkward, format):
    written = export(awkward, format)
    if format == "segments":  # Its other cells are data, which must come back as they went in.
        written = "".join(segment_table(awkward)["rule"])
    assert written.replace("\n", "").isprintable()


def test_svg_holds_only_shapes_and_text(awkward):
    picture = ElementTree.fromstring(export(awkward, "svg"))
    assert {each.tag.removeprefix(SVG) for each in picture.iter()} == {
        "svg",
        "title",
        "rect",
        "text",
        "g",
        "path",
        "circle",
    }
    words = " ".join(picture.itertext())
    assert all(value in words for value in ("A&B", "it's", "<5", "=1+1", "</text><script>1</script>", "other classes"))


@pytest.mark.parametrize(
    ("seed", "target", "depth"), [(0, "class", 0), (1, "amount", 2), (2, "code", 2), (7, "class", 5)]
)
def test_svg_cards_lie_apart_and_inside_the_picture(seed, target, depth):
    tree = plant(frame_of(600, seed), seed, target, depth)
    picture, boxes = ElementTree.fromstring(export(tree, "svg")), []
    for card in picture.iter(f"{SVG}g"):
        x, y = map(float, card.get("transform").removeprefix("translate(").removesuffix(")").split())
        boxes.append((x, y, y + float(card.find(f"{SVG}rect").get("height"))))
    assert len(boxes) == len(tree.nodes)
    assert all(a[0] != b[0] or a[2] < b[1] or b[2] < a[1] for a, b in combinations(boxes, 2))
    width, height = float(picture.get("width")), float(picture.get("height"))
    assert all(x + cards.WIDTH < width and 0 < top < bottom < height for x, top, bottom in boxes)


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_graphviz_reads_the_dot(awkward):
    drawn = subprocess.run(["dot", "-Tsvg"], input=export(awkward, "dot").encode(), capture_output=True, check=True)
    picture = ElementTree.fromstring(drawn.stdout)
    assert sum(each.get("class") == "node" for each in picture.iter()) == len(awkward.nodes)
    assert all(value in " ".join(picture.itertext()) for value in ("A&B", "back\\slash", 'say "hi"'))


def test_awkward_names_stay_text_in_code(awkward):
    expected, module = Scorer(awkward).score([{NAME: value} for value in AWKWARD]).node.tolist(), {}
    exec(export(awkward, "python"), module)
    assert [module["predict"]({NAME: value})["node"] for value in AWKWARD] == expected
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute('CREATE TABLE data ("{}", node)'.format(NAME.replace('"', '""')))
        db.executemany("INSERT INTO data VALUES (?, 0)", [[value] for value in AWKWARD])
        assert [row[2:] for row in db.execute(export(awkward, "sql", "sqlite"))] == list(
            zip(expected, AWKWARD, strict=True)
        )
    assert not list(ElementTree.fromstring(export(awkward, "pmml")).iter("script"))


@pytest.mark.parametrize("scale", ["continuous", "nominal"])
@pytest.mark.parametrize("cut", [39.845167, 41.855518, 85.257714, 90.278416])
def test_sqlite_reads_the_very_numbers_of_the_tree(cut, scale):
    """It reads the shortest form of each of these one bit off."""
    values = [cut, 100.5, 200.5]
    frame = pl.DataFrame({"x": values * 64, "y": [cut, 0.5, 0.5] * 64})
    tree = grow(frame, types={"x": scale, "y": "nominal"})
    with closing(sqlite3.connect(":memory:")) as db:
        query = "WITH data AS (SELECT ? AS x) " + export(tree, "sql", "sqlite")
        assert [db.execute(query, [x]).fetchone()[2] for x in values] == [cut, 0.5, 0.5]


def test_a_size_that_fills_its_card_leaves_an_ellipsis_beside_it():
    frame = pl.DataFrame({"x": [0, 1] * 100, "y": ["no", "yes"] * 100, "f": [1e15] * 200})
    picture = ElementTree.fromstring(export(grow(frame, frequency="f"), "svg"))
    assert {"200,000,000,000,000,000 rows", "predicts …"} <= {text.text for text in picture.iter(f"{SVG}text")}


def test_declared_missing_values_are_missing_in_code():
    frame = counted(**{"-99": (50, 0), "1": (0, 80), "2": (40, 40)}).with_columns(
        pl.col("x").cast(int), z=pl.int_range(210) % 2
    )
    tree, module = grow(frame, ReadOptions(missing=["-99"])), {}
    (holder,) = [node.id for node in tree.nodes[1:] if node.condition.missing]
    exec(export(tree, "python"), module)
    assert module["predict"]({"x": "-99"})["node"] == holder
    with closing(sqlite3.connect(":memory:")) as db:
        assert db.execute("WITH data AS (SELECT -99 AS x) " + export(tree, "sql", "sqlite")).fetchone() == (
            -99,
            holder,
            "no",
        )


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({"format": "wording"}, "format"),
        ({"format": "sql", "dialect": "oracle"}, "dialect"),
        ({"format": "svg", "table": "t"}, "table"),
        ({"format": "sql", "table": ""}, "table"),
        ({"format": "sql", "dialect": "bigquery", "table": "a`b"}, "dialect"),
    ],
)
def test_impossible_exports_name_the_field(options, field):
    with pytest.raises(InvalidRequest) as raised:
        export(grow(LEVELS), **options)
    assert raised.value.extra["field"] == field


@pytest.mark.parametrize("format", ["text", "rules", "svg"])
def test_described_columns_get_a_glossary(format):
    tree = grow(LEVELS)
    tree.predictors[0].column.description = "Trust in\x1b <b>others"
    assert "x: Trust in" in (written := export(tree, format))
    assert "\x1b" not in written


def test_rules_come_best_first():
    rules = export(grow(counted(a=(50, 50), b=(90, 10), c=(10, 90))), "rules")
    assert rules.index("x is c") < rules.index("x is a") < rules.index("x is b")


def test_the_segment_table():
    first = segment_table(grow(counted(a=(90, 10), b=(10, 190)))).row(0, named=True)
    expected = {
        "node": 1,
        "rule": "x is a",
        "n": 100,
        "predicted": "no",
        "rate_yes": 0.1,
        "lift_yes": pytest.approx(0.15),
    }
    assert {name: first[name] for name in expected} == expected
    assert first["lower_yes"] < 0.1 < first["upper_yes"]


def test_a_spreadsheet_finds_no_formula_in_our_csv(tmp_path):
    formulas, harmless = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t1"], ["-5", "-1.5e3", "-", "a=b", "+49", "x,y"]
    frame = pl.DataFrame(
        {"=a": formulas, "'=a": harmless, "^n$": [-1] * 6, "^e.*$": pl.Series(formulas, dtype=pl.Enum(formulas))}
    )
    header, *rows = csv.reader(io.StringIO(csv_text(frame)))
    assert header == ["'=a", "'=a", "^n$", "^e.*$"]
    assert rows == [
        [f"'{formula}", text, "-1", f"'{formula}"] for formula, text in zip(formulas, harmless, strict=True)
    ]
    with (tmp_path / "out").open("wb") as file:
        write_frame(frame, "csv", file)
    assert (tmp_path / "out").read_text() == csv_text(frame)


def test_reading_and_drawing_a_saved_tree_imports_nothing_heavy():
    program = """
import sys
from tallytree_core.export import export
from tallytree_core.scoring.saved import load_tree
tree = load_tree(sys.stdin.buffer.read())
assert all(export(tree, format) for format in ("text", "rules", "svg", "dot", "pmml", "python"))
print(sorted({"numba", "numpy", "polars", "scipy", "sqlglot"} & set(sys.modules)))
"""
    saved = export(grow(LEVELS), "json").encode()
    assert subprocess.run([sys.executable, "-c", program], input=saved, stdout=subprocess.PIPE).stdout.strip() == b"[]"
