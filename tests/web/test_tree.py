"""Reading a finished tree."""

import re
from itertools import combinations

import polars as pl
import pyreadstat
import pytest
from playwright.sync_api import expect

from tests.web import steps
from tests.web.steps import button, node, open_tab

EXPORTS = {
    "Picture": "svg",
    "Segment table": "segments",
    "Rules": "rules",
    "Text": "text",
    "SQL": "sql",
    "Python": "python",
    "PMML": "pmml",
    "JSON": "json",
    "DOT": "dot",
}


@pytest.fixture
def show(page, grow):
    def show(**settings):
        tree = grow(**settings)
        page.goto(f"/#/tree?id={tree['id']}")
        expect(node(page, 0)).to_be_visible()
        return tree

    return show


def test_the_keyboard_walks_and_folds_the_tree(page, show):
    nodes = show(max_depth=2)["nodes"]
    below_second = [each["id"] for each in nodes if each["parent"] == 2]
    node(page, 0).focus()
    for key, id in [("ArrowRight", 1), ("ArrowDown", 2), ("ArrowRight", below_second[0]), ("ArrowLeft", 2)]:
        page.keyboard.press(key)
        expect(node(page, id)).to_be_focused()
        expect(page.locator(".side .rule li")).to_have_text(nodes[id]["rule"])
    page.keyboard.press("Enter")
    expect(page.get_by_role("treeitem")).to_have_count(len(nodes) - len(below_second))
    page.keyboard.press("ArrowRight")
    page.reload()
    expect(node(page, below_second[0])).to_have_attribute("aria-selected", "true")


def test_the_pointer_pans_zooms_and_folds(page, show):
    show()
    before = node(page, 0).bounding_box()
    page.mouse.move(before["x"] + 10, before["y"] + 10)
    page.mouse.down()
    page.mouse.move(before["x"] + 110, before["y"] + 60, steps=3)
    page.mouse.up()
    assert node(page, 0).bounding_box() == pytest.approx(
        before | {"x": before["x"] + 100, "y": before["y"] + 50}, abs=1
    )
    button(page, "Zoom in").click()
    assert node(page, 0).bounding_box()["width"] == pytest.approx(1.25 * before["width"])
    button(page, "Fit to the window").click()
    assert node(page, 0).bounding_box() == pytest.approx(before)
    node(page, 0).locator(".fork").click()
    expect(page.get_by_role("treeitem")).to_have_count(1)


def test_a_large_tree_opens_readable_and_unfolds_without_overlap(page, show):
    loose = {"alpha_split": 0.99, "alpha_merge": 1, "bonferroni": False, "min_parent": 10, "min_child": 3}
    nodes = show(predictors=["plan", "age", "region", "spend"], max_depth=6, **loose)["nodes"]
    assert page.get_by_role("treeitem").count() < 50 < 200 < len(nodes)
    button(page, "Expand all").click()
    boxes = page.get_by_role("treeitem").evaluate_all("all => all.map(each => each.getBoundingClientRect().toJSON())")
    assert len(boxes) == len(nodes)
    assert not any(a["x"] == b["x"] and abs(a["y"] - b["y"]) < a["height"] for a, b in combinations(boxes, 2))


def test_segments_sort_and_follow_the_class_in_focus(page, show):
    leaves = [each for each in show()["nodes"] if each["split_predictor"] is None]
    open_tab(page, "Segments")
    ids = page.get_by_title("Show in the tree")

    def expect_order(key):
        expect(ids).to_have_text([str(leaf["id"]) for leaf in sorted(leaves, key=key)])

    expect_order(lambda leaf: -leaf["counts"][1] / leaf["n"])
    page.get_by_role("combobox", name="Share of").select_option(label="no")
    expect_order(lambda leaf: -leaf["counts"][0] / leaf["n"])
    button(page, "Rows").click()
    expect_order(lambda leaf: -leaf["n"])
    ids.first.click()
    expect(node(page, max(leaves, key=lambda leaf: leaf["n"])["id"])).to_have_attribute("aria-selected", "true")


def test_gains_importance_and_validation_show_the_services_figures(page, http, show):
    tree = show(validation={"holdout": 0.3})
    fit, held_out = http.get(f"/v1/trees/{tree['id']}/fit").json(), tree["validation"]["evaluation"]
    open_tab(page, "Gains")
    [gain] = [row["gain"] for row in fit["gains"][1]["percentiles"] if row["percent"] == 20]
    expect(page.get_by_text(f"The top 20% of rows hold {gain:.1%}")).to_be_visible()
    expect(page.locator(".plot .held-out circle")).to_have_count(len(held_out["gains"][1]["leaves"]))
    open_tab(page, "Importance")
    expect(page.locator(".importance li")).to_have_text([f"{name}{x:.1%}" for name, x in tree["importance"].items()])
    open_tab(page, "Validation")
    expect(page.locator(".panel .big")).to_have_text([f"{each['risk']['estimate']:.1%}" for each in (fit, held_out)])
    cells = [f"{n:,}" for each in (fit, held_out) for row in each["confusion"] for n in row]
    expect(page.locator(".heat tbody td")).to_have_text(cells)


@pytest.mark.parametrize(
    "settings",
    [
        {"target": "spend", "validation": {"holdout": 0.3}},
        {"target": "shop"},
        {"target": "region", "predictors": ["plan", "bought"], "frequency": "age"},
        {"max_depth": 0},
        {"where": {"bought": "yes"}},
    ],
    ids=["mean", "many classes", "weighted", "root alone", "one class"],
)
def test_every_kind_of_tree_fills_every_tab(page, show, settings):
    show(**settings)
    for tab in page.get_by_role("tab").all():
        tab.click()
        shown = re.sub('href="[^"]*"', "", page.locator(".stage:visible, .panel:visible").inner_html())
        assert shown
        assert not [word for word in ("NaN", "undefined", "null", "[object") if word in shown]


@pytest.mark.parametrize(
    "where",
    [
        {"region": ["north", "east"], "age": {"ge": 25, "lt": 70}},
        {"region": {"not": "south"}, "shop": {"not": "shop 1"}},
    ],
    ids=["list and range", "negations"],
)
def test_the_explorer_finds_each_segment_of_a_filtered_training(page, show, where):
    nodes = show(where=where, max_depth=2)["nodes"]
    open_tab(page, "Segments")
    button(page, "Node").click()
    links = [link.get_attribute("href") for link in page.locator(".segments").get_by_role("link").all()]
    for leaf, link in zip([each for each in nodes if each["split_predictor"] is None], links, strict=True):
        page.goto(f"/{link}")
        steps.expect_rows(page, leaf["n"])


@pytest.mark.parametrize(
    ("age", "scale", "noted"),
    [
        ({"not": None}, "continuous", False),
        ({"not": [20, None]}, "continuous", True),
        ({"ge": 40, "lt": 56}, "nominal", True),
    ],
    ids=["not missing", "a hole in a range", "a range of categories"],
)
def test_a_segment_opens_its_own_rows_or_says_that_it_opens_more(page, show, upload, shoppers, age, scale, noted):
    gappy = upload(shoppers.with_columns(pl.col("age").replace(30, None)), "-gaps")
    settings = {"where": {"age": age}, "predictors": ["age"], "types": {"age": scale}, "bonferroni": False}
    nodes = show(dataset=gappy, max_depth=1, **settings)["nodes"]
    address, notes = page.url, []
    for leaf in nodes[1:]:
        page.goto(address)
        node(page, leaf["id"]).click()
        notes.append(page.get_by_text("Also shows rows that the filter on age left out.").count() == 1)
        page.get_by_role("link", name="Explore these rows").click()
        rows = int(re.sub(r"\D", "", page.locator(".total strong").inner_text()))
        assert rows > leaf["n"] if notes[-1] else rows == leaf["n"]
    assert len(notes) > 1
    assert any(notes) == noted


def test_a_tree_is_grown_again_without_a_predictor(page, http, show):
    show()
    page.get_by_role("link", name="Train again without plan").click()
    button(page, "Grow the tree").click()
    assert steps.finished_tree(page, http)["settings"]["predictors"] == ["age", "region"]


def test_every_export_downloads(page, http, show):
    id = show()["id"]
    open_tab(page, "Export and score")
    page.get_by_label("SQL dialect").select_option("mysql")
    for title, format in EXPORTS.items():
        query = {"format": format} | ({"dialect": "mysql"} if format == "sql" else {})
        expected = http.get(f"/v1/trees/{id}/export", params=query).content.decode("utf-8-sig")
        assert steps.downloaded(page, button(page, f"Download {title}").click).splitlines() == expected.splitlines()


def test_a_node_opens_its_own_rows_when_the_trainings_filter_gave_codes_for_labels(page, http, name, tmp_path):
    answers = pl.DataFrame({"q": [1.0] * 100 + [2.0] * 120 + [3.0] * 50, "y": ["a"] * 100 + ["b"] * 170})
    labels = {"q": {1: "Agree", 2: "Disagree", 3: "Refused"}}
    pyreadstat.write_sav(answers.to_pandas(), tmp_path / "survey.sav", variable_value_labels=labels)
    http.put(f"/v1/datasets/{name}", content=(tmp_path / "survey.sav").read_bytes()).raise_for_status()
    request = {"dataset": name, "target": "y", "where": {"q": [1, "2"]}}
    training = http.post("/v1/trainings", params={"wait": 180}, json=request).raise_for_status().json()
    for id, rows in ((1, 100), (2, 120)):
        page.goto(f"/#/tree?id={training['id']}")
        node(page, id).click()
        page.get_by_role("link", name="Explore these rows").click()
        steps.expect_rows(page, rows)
