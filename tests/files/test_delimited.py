import gzip

import pytest

from tallytree_core.table.load import load
from tallytree_core.table.read.source import InLine
from tallytree_core.table.text.lines import Text
from tallytree_schemas.errors import AmbiguousFile, InvalidRequest, UnreadableFile
from tests.files.tables import cells, notes, types

pytestmark = pytest.mark.kernels

CLEAN = "city,price,day\nIsère,1234.5,2020-03-04\nSão,0.25,2020-12-25\n£5,,2021-01-31\n"
EXPECTED = {
    "city": ["Isère", "São", "£5"],
    "price": [1234.5, 0.25, None],
    "day": ["2020-03-04", "2020-12-25", "2021-01-31"],
}
SEMICOLONS = CLEAN.replace(",", ";")
SAVED = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "windows-1252": CLEAN.encode("cp1252"),
    "decomposed accents": CLEAN.replace("è", "e\u0300"),
    "cr lf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1234", "1.234"),
    "thousands spaces": SEMICOLONS.replace(".", ",").replace("1234", "1\u00a0234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "sep line": "sep=;\n" + SEMICOLONS,
    "title": "Prices\n\n" + CLEAN,
    "padded title": "Prices,,\n,,\n" + CLEAN,
    "title with a comma": "Prices, by city\n\n" + SEMICOLONS,
    "details": "Exported,2024\nBy,me\n\n" + CLEAN,
    "comments": "# made today, by me\n" + CLEAN,
    "empty rows": CLEAN.replace("\nSão", "\n\n  \n,,\nSão") + ",,\n\n",
    "quoted empty rows": '"","",""\n' + CLEAN + '"", "",""\n"",,\n',
    "many empty rows first": ";;\r\n" * 30_000 + SEMICOLONS,
    "empty columns": "".join(f",{line},\n" for line in CLEAN.splitlines()),
    "rows end in a comma": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "header ends in a comma": CLEAN.replace("\n", ",\n", 1),
    "padded": CLEAN.replace(",", " , "),
    "quoted and padded": "".join('"' + line.replace(",", '", "') + '"\n' for line in CLEAN.splitlines()),
    "totals": CLEAN + "Total,1234.75,\n",
}


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_the_clean_table(read, way):
    assert cells(read(SAVED[way])) == EXPECTED


@pytest.mark.parametrize("cell", ["", " ", '""'])
@pytest.mark.parametrize("delimiter", ",;|\t")
def test_a_blank_sheet_is_empty_whatever_its_delimiter(read, delimiter, cell):
    with pytest.raises(UnreadableFile, match="The file is empty"):
        read((delimiter.join([cell] * 4) + "\r\n") * 3)


def test_a_first_value_that_could_be_a_delimiter_is_kept(read):
    assert cells(read(";\nword\nword\n", header_row=0)) == {"column_1": [";", "word", "word"]}


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
@pytest.mark.parametrize("word", ["Isère", "São", "£5", "€", "Ærø", "naïve “café”", "±½°", "ß"])
def test_one_word_survives_in_a_tiny_file(read, word, encoding):
    assert cells(read(f"a\n{word}\n".encode(encoding))) == {"a": [word]}


def test_the_encoding_is_told_from_the_first_accent_however_late(read):
    loaded = read(("a\n" + ("x" * 999 + "\n") * 2500 + "Isère\n").encode("cp1252"))
    assert cells(loaded)["a"][-1] == "Isère"
    assert "Windows-1252" in notes(loaded)


def test_other_encodings_are_named(read):
    assert cells(read("a\nŁódź\n".encode("cp1250"), encoding="cp1250")) == {"a": ["Łódź"]}
    with pytest.raises(InvalidRequest, match="no text encoding"):
        read("a\n1\n", encoding="zlib")


@pytest.mark.parametrize(
    ("written", "kind", "values"),
    [
        ("1 2.0 +3 1e3 NA", "integer", [1, 2, 3, 1000, None]),
        ("9007199254740993 9007199254740992", "integer", [9007199254740993, 9007199254740992]),
        ("9007199254740993 0.5", "text", ["9007199254740993", "0.5"]),
        ("12345678901234567890123 1", "text", ["12345678901234567890123", "1"]),
        ("10001 01234", "text", ["10001", "01234"]),
        ("+48123456789 +48123456780", "text", ["+48123456789", "+48123456780"]),
        ("1.234 2.345", "number", [1.234, 2.345]),
        ("−1.5 (2.5) 3.5- ? inf -0.0", "number", [-1.5, -2.5, -3.5, None, "Infinity", 0.0]),
        ("1,234,567 1,000 12,34,567", "integer", [1234567, 1000, 1234567]),
        ("1,5 2,250", "number", [1.5, 2.25]),
        ("1,5 2.5", "text", ["1,5", "2.5"]),
        ("1 2 many", "text", ["1", "2", "many"]),
        ("NA null None DE", "text", ["NA", "null", "None", "DE"]),
        ("NA NA", "text", ["NA", "NA"]),
        ("true FALSE NA", "boolean", [True, False, None]),
        ("yes no", "text", ["yes", "no"]),
        ("03/04/2020 13/04/2020", "date", ["2020-04-03", "2020-04-13"]),
        ("3/4/20 4/13/20", "date", ["2020-03-04", "2020-04-13"]),
        ("31.01.2024 2024/2/1 3-Feb-24 04FEB2024", "date", ["2024-01-31", "2024-02-01", "2024-02-03", "2024-02-04"]),
        ("2020-02-30 2020-01-01", "text", ["2020-02-30", "2020-01-01"]),
        ("1.2.10 1.2.11", "text", ["1.2.10", "1.2.11"]),
        ("2020-01-01T23:30-01:00 2020-01-03", "datetime", ["2020-01-02T00:30:00", "2020-01-03T00:00:00"]),
    ],
)
def test_types_are_decided_from_the_whole_column(read, written, kind, values):
    loaded = read("x\n" + "".join(f'"{cell}"\n' for cell in written.split()), shard_rows=1)
    assert (types(loaded), cells(loaded)) == ({"x": kind}, {"x": values})


@pytest.mark.parametrize("late", ["00501", "refused"])
def test_a_late_cell_makes_the_column_text_and_is_named(read, late):
    loaded = read("zip\n" + "".join(f"{10_000 + row}\n" for row in range(50_001)) + late, shard_rows=20_000)
    assert types(loaded) == {"zip": "text"}
    assert f"'{late}'" in notes(loaded)
    assert "row 50002" in notes(loaded)


@pytest.mark.parametrize(
    ("text", "option", "setting", "value"),
    [
        ("x\n03/04/2020\n05/06/2020\n", "date_order", "mdy", "2020-03-04"),
        ('x\n"1,234"\n"2,345"\n', "decimal", ".", 1234),
        ("x;y\n1.234;a\n", "decimal", ",", 1234),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(read, text, option, setting, value):
    with pytest.raises(AmbiguousFile, match=option) as refusal:
        read(text)
    assert refusal.value.extra == {"column": "x", "option": option}
    assert cells(read(text, **{option: setting}))["x"][0] == value
    assert types(read(text, text=["x"]))["x"] == "text"


def test_other_columns_settle_an_ambiguous_one(read):
    loaded = read("a;b;c;d\n1,234;0,5;03/04/2020;25/12/2020\n")
    assert cells(loaded) == {"a": [1.234], "b": [0.5], "c": ["2020-04-03"], "d": ["2020-12-25"]}


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("a,b\n1,2\n3\n4,5\n", 3),
        ("a,b\n1,2\n3,4,5\n", 3),
        ("a,b\n1,2\n3,4,\n", 3),
        ("a,b\nx,y,z\nu,v,w\n", 2),
        ("a\n1,5\n2,5\n", 2),
        ('Title\r\n\r\na,b\r\n"x\r\ny",2\r\n\r\n1,2\r\n1,2\r\n3\r\n', 9),
        ('a,b\n1,2\n3,"never closed\n4,5\n', 3),
    ],
)
def test_a_ragged_row_is_refused_with_its_line(read, text, line):
    with pytest.raises(UnreadableFile, match=f"line {line} ") as refusal:
        read(text)
    assert refusal.value.extra["line"] == line


def test_stray_quotes_are_characters(read):
    loaded = read('a,b\n5" nail,1\n"Big" Joe,2\n"open,3\n"say ""hi"", then\ngo",4\n')
    assert cells(loaded)["a"] == ['5" nail', '"Big" Joe', '"open', 'say "hi", then\ngo']


def test_columns_get_names_of_their_own(read):
    assert list(cells(read(",a,a,a_2,empty\n0,1,2,3,\n"))) == ["column_1", "a", "a_3", "a_2", "empty"]
    assert cells(read(",a\nx,y\nu,v\n")) == {"column_1": ["x", "u"], "a": ["y", "v"]}
    assert cells(read("a,b\n")) == {"a": [], "b": []}


def test_options_override_the_layout(read):
    assert cells(read("1,2\n3,4\n", header_row=0)) == {"column_1": [1, 3], "column_2": [2, 4]}
    assert cells(read("x,y\na b\n1 2\n", header_row=2, delimiter=" ")) == {"a": [1], "b": [2]}
    assert cells(read("a\n1\n\n2\n", keep_empty_rows=True)) == {"a": [1, None, 2]}
    assert cells(read("a,b\n-99.0,?\n1,x\n", missing=["-99", "?"])) == {"a": [None, 1], "b": [None, "x"]}


def test_a_company_named_total_is_kept(read):
    loaded = read("name,wells\nShell,3\nBP,4\nTotal,5\n")
    assert cells(loaded)["name"] == ["Shell", "BP", "Total"]
    assert "was read as data" in notes(loaded)


@pytest.mark.parametrize(
    "content",
    [b"", b"\n\n", b"\x00\x01\x02\x03", b"%PDF-1.7", b"<html>", gzip.compress(CLEAN.encode())[:-9], b"PAR1PAR1"],
)
def test_what_is_no_table_is_refused(read, content):
    with pytest.raises(UnreadableFile):
        read(content)


def test_a_no_break_space_is_a_space(read):
    assert cells(read("home\u00a0town\nNew\u00a0York\nNew York\nNew\u202fYork\n")) == {"home town": ["New York"] * 3}


def test_numbers_that_may_be_a_spreadsheets_dates_are_pointed_out(read):
    loaded = read("order_date,salary,days\n43831,43831,1\n44000,44000,2\n")
    assert set(types(loaded).values()) == {"integer"}
    assert loaded.notes == [
        "Check: the numbers in column 'order_date' may be dates. If so, format them as dates and save again."
    ]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16"])
def test_a_file_may_start_with_any_western_character(tmp_path, encoding):
    for letter in bytes(range(0x80, 0x100)).decode("cp1252", "ignore"):
        (tmp_path / "table").write_bytes(f"{letter}5\n".encode(encoding))
        assert b"".join(Text(tmp_path / "table", None).blocks()).decode() == f"{letter}5\n"


@pytest.mark.parametrize("long", ["9007199254740993", "9,007,199,254,740,993", "1234567890123456789.0"])
def test_a_long_id_among_fractions_is_not_rounded(read, long):
    assert cells(read(f'id,n\n"{long}",1\n0.5,2\n'))["id"] == [long, "0.5"]


def test_only_a_row_of_several_empty_quotes_is_left_out(read):
    assert cells(read('a\n1\n""\n')) == {"a": [1, None]}
    content = 'a,b\n"",""\n"","""" \n'
    assert (cells(read(content))["b"], read(content).notes) == (['"'], ["Left out 1 empty row. See `keep_empty_rows`."])
    assert cells(read(content, keep_empty_rows=True))["b"] == [None, '"']


@pytest.mark.parametrize(
    ("row", "noted"), [(",kg,cm", True), (",-,-", True), ("-,(kg),", True), ("Al,NA,-", False), ("Al,70,tall", False)]
)
def test_what_may_be_a_row_of_units_is_kept_and_pointed_out(read, row, noted):
    loaded = read(f"name,weight,height\n{row}\nBo,60,170\nCy,80,180\n")
    assert (loaded.table.rows, "row of units" in " ".join(loaded.notes)) == (3, noted)


def test_a_last_row_of_sums_stays_where_every_row_needs_an_answer(tmp_path):
    (path := tmp_path / "rows").write_text("shop,n\nA,1\nB,2\nTotal,3\n")
    assert load(path, InLine()).table.rows == 2
    assert cells(load(path, InLine(keep_empty_rows=True))) == {"shop": ["A", "B", "Total"], "n": [1, 2, 3]}
