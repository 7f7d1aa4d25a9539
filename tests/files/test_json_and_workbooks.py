import io
import json
import zipfile
from datetime import date, datetime, timedelta

import pytest
import xlsxwriter

from tallytree_schemas.errors import InvalidRequest, TooLarge, UnreadableFile
from tests.files.tables import cells, notes, types

pytestmark = pytest.mark.kernels

RECORDS = [
    {"id": 2**70, "zip": "10001", "n": 1, "é": 'a"b\\', "day": "2020-01-31", "tags": ["x", {"y": "]"}]},
    {"n": 1.234, "id": 1, "zip": "10002", "day": None, "é": "ü", "late": True},
]
EXPECTED = {
    "id": [str(2**70), "1"],
    "zip": ["10001", "10002"],
    "n": [1.0, 1.234],
    "é": ['a"b\\', "ü"],
    "day": ["2020-01-31", None],
    "tags": ['["x",{"y":"]"}]', None],
    "late": [None, True],
}


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(map(json.dumps, RECORDS)),
        "\r\n\r\n".join(json.dumps(record, ensure_ascii=False, separators=(",", ":")) for record in RECORDS),
        "// made today\n" + ",\n".join(map(json.dumps, RECORDS)),
        json.dumps(RECORDS, indent=2),
    ],
)
def test_json_keeps_its_types(read, text):
    assert cells(read(text, shard_rows=1)) == EXPECTED


def test_json_floats_may_be_nan_or_huge(read):
    assert cells(read('{"x": NaN}\n{"x": 1e20}\n{"x": -Infinity}')) == {"x": [None, 1e20, "-Infinity"]}


@pytest.mark.parametrize("line", ['{"a": }', '{"a": tru}', "[1]", '{"a": 1', '{"a": 1} x', '{"a": "\\x"}', '{"a": 01}'])
def test_bad_json_is_refused_with_its_line(read, line):
    with pytest.raises(UnreadableFile, match="Line 3 "):
        read('{"a": 1}\n\n' + line + '\n{"a": 2}\n')


def workbook(**sheets):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"default_date_format": "yyyy-mm-dd"}) as book:
        for name, (corner, rows) in sheets.items():
            sheet = book.add_worksheet(name)
            for place, row in enumerate(rows):
                sheet.write_row(corner + place, corner, row)
    return file.getvalue()


TABLE = [
    ["zip", "n", "x", "day", "at", "ok"],
    ["10001", 1, 1.234, date(2020, 1, 31), datetime(2020, 1, 31, 12, 30), True],
    [],
    [" 10002 ", "n/a", 2, None, datetime(2020, 2, 1), False],
]


@pytest.mark.parametrize(
    "sheets",
    [
        {"data": (0, TABLE)},
        {"data": (2, TABLE)},
        {"data": (1, [["Report"], [], *TABLE])},
        {"notes": (0, [["Read me"]]), "data": (0, TABLE)},
    ],
)
def test_a_workbook_keeps_its_types(read, sheets):
    loaded = read(workbook(**sheets))
    assert list(types(loaded).values()) == ["text", "integer", "number", "date", "datetime", "boolean"]
    assert cells(loaded) == {
        "zip": ["10001", "10002"],
        "n": [1, None],
        "x": [1.234, 2.0],
        "day": ["2020-01-31", None],
        "at": ["2020-01-31T12:30:00", "2020-02-01T00:00:00"],
        "ok": [True, False],
    }
    assert "stored as text" in notes(loaded)


def test_a_sheet_and_its_header_can_be_chosen(read):
    content = workbook(first=(0, TABLE), second=(2, [["x", "y"], ["a", "b"], [1, 2]]))
    assert cells(read(content, sheet="second", header_row=4)) == {"a": [1], "b": [2]}
    with pytest.raises(InvalidRequest, match="'first', 'second'"):
        read(content, sheet="third")


def test_a_cell_in_the_far_corner_is_refused_before_the_sheet_is_allocated(read):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "a")
        sheet.write("XFD1048576", 1)
    with pytest.raises(TooLarge, match="cells in a sheet"):
        read(file.getvalue())


@pytest.mark.parametrize(
    ("rows", "refused"),
    [
        ("<row>{0}{0}</row>" * 3, False),
        ("<row>{1}</row>" + "<row>{0}</row>" * 4000, True),
        ('<row>{1}</row><row r="1000000">{0}</row>', True),
        ('<row><c r="XFC1"/>{0}</row><row r="1000000"/><row>{0}</row>', True),
    ],
    ids=["small", "no references", "a far row", "after empty ones"],
)
def test_cells_with_no_references_count_towards_a_sheets_size(read, rows, refused):
    cell, file = "<c><v>1</v></c>", io.BytesIO()
    sheet = f"<worksheet><sheetData>{rows.format(cell, cell * 16_000)}</sheetData></worksheet>"
    with zipfile.ZipFile(io.BytesIO(workbook(data=(0, [])))) as empty, zipfile.ZipFile(file, "w") as filled:
        for name in empty.namelist():
            filled.writestr(name, sheet if name.endswith("sheet1.xml") else empty.read(name))
    if refused:
        with pytest.raises(TooLarge, match="cells in a sheet"):
            read(file.getvalue())
    else:
        assert list(cells(read(file.getvalue())).values()) == [[1, 1], [1, 1]]


@pytest.mark.parametrize("decimal", [None, ","])
def test_a_formats_own_numbers_are_never_read_with_a_decimal_comma(read, decimal):
    rows = [["x", "typed", "mixed"], [1.234, "0,5", 1.234], [2.345, "1,5", "0,5"]]
    lines = "\n".join(json.dumps(dict(zip(rows[0], row, strict=True))) for row in rows[1:])
    for content in (workbook(data=(0, rows)), lines):
        found = cells(read(content, decimal=decimal))
        assert (found["x"], found["mixed"]) == ([1.234, 2.345], ["1.234", "0,5"])


@pytest.mark.parametrize("shard_rows", [None, 20_000])
def test_a_key_may_first_occur_in_the_last_record(read, shard_rows):
    loaded = read('{"a": 1}\r\n' * 150_000 + '{"late": "x"}', shard_rows=shard_rows)
    assert cells(loaded) == {"a": [1] * 150_000 + [None], "late": [None] * 150_000 + ["x"]}


def test_a_number_of_any_length_keeps_its_row(read):
    assert cells(read(f'{{"a": 1}}\n{{"a": {10**200}}}\n{{"a": 2}}')) == {"a": ["1", str(10**200), "2"]}


def test_a_number_is_kept_as_written_from_the_first_line_on(read):
    assert cells(read('{"a": 1.50}\n{"a": "x"}\n' * 5000)) == {"a": ["1.50", "x"] * 5000}


@pytest.mark.parametrize("last", ["N/A", "soon"])
def test_a_cell_reads_alike_whatever_else_its_block_holds(read, last):
    book = xlsxwriter.Workbook(saved := io.BytesIO())
    sheet = book.add_worksheet()
    sheet.write_row(0, 0, ["took", "due", "size"])
    for row in range(1, 6):
        sheet.write(row, 0, timedelta(minutes=90), book.add_format({"num_format": "[h]:mm:ss"}))
        sheet.write(row, 1, datetime(2020, 1, 2, row % 2), book.add_format({"num_format": "yyyy-mm-dd hh:mm"}))
        sheet.write(row, 2, [1.5, 2, 1e21][row % 3])
    sheet.write_row(6, 0, [last] * 3)
    book.close()
    whole = cells(read(saved.getvalue()))
    assert whole["took"] == ([5400] * 5 + [None] if last == "N/A" else ["5400"] * 5 + ["soon"])
    assert [cells(read(saved.getvalue(), shard_rows=rows)) for rows in (1, 2, 3)] == [whole] * 3
