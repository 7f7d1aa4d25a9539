"""A long id is no witness to a column's decimal mark."""

import pytest

from tallytree_schemas.errors import AmbiguousFile, DoesNotFit
from tests.files.tables import cells, types

ID = 123456789012345678


@pytest.mark.parametrize("values", [[ID, "383.808"], ["383.808", ID], [*range(100), ID, "383.808"]])
def test_among_fractions_it_keeps_the_column_text(read, values):
    loaded = read("x,other\n" + "".join(f"{value},1.234\n" for value in values))
    assert cells(loaded) == {"x": list(map(str, values)), "other": [1.234] * len(values)}


@pytest.mark.parametrize("text", [f"x;y\n{ID};a\n383.808;a\n", f"x\ty\n{ID}\ta\n383,808\ta\n"])
def test_it_settles_no_doubt(read, text):
    with pytest.raises(AmbiguousFile, match="383"):
        read(text)


@pytest.mark.parametrize(
    ("text", "options", "last"),
    [
        (f"x;y\n{ID};1,5\n383.808;2\n", {}, 383_808),
        (f"x;y\n{ID};1\n1.383.808;2\n", {}, 1_383_808),
        (f"x;y\n{ID};1\n383.808;2\n", {"decimal": ","}, 383_808),
    ],
)
def test_thousands_are_read_where_something_else_shows_them(read, text, options, last):
    loaded = read(text, **options)
    assert (types(loaded)["x"], cells(loaded)["x"]) == ("integer", [ID, last])


def test_with_a_fraction_it_cannot_join_whole_numbers(read):
    table = read("x,y\n1,a\n").table
    with pytest.raises(DoesNotFit, match="'x'"):
        read(f"x,y\n{ID},a\n383.808,a\n", like=table.specs, earlier=table)
