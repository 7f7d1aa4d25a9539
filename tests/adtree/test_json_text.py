import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tallytree_core.adtree.queries import json_text

pytestmark = pytest.mark.kernels

SIGNS = '{}[],:"\\ \n1é'
TEXTS = st.text(SIGNS, max_size=4)
VALUES = st.recursive(
    st.none() | st.integers(-99, 99) | TEXTS,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(TEXTS, inner, max_size=4),
    max_leaves=12,
)
EDITS = st.lists(st.tuples(st.integers(0, 60), st.integers(0, 2), st.sampled_from([*SIGNS, "", " " * 20])), max_size=2)


@settings(max_examples=500, deadline=None)
@given(VALUES, EDITS, st.integers(1, 16), st.sampled_from([0, orjson.OPT_INDENT_2]))
def test_parsing_in_pieces_is_parsing_whole(value, edits, piece, layout):
    text = orjson.dumps(value, option=layout).decode()
    for at, cut, new in edits:
        text = text[:at] + new + text[at + cut :]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_text, "PIECE_BYTES", piece)
        try:
            expected = orjson.loads(text)
        except orjson.JSONDecodeError:
            with pytest.raises(json_text.NotJson):
                json_text.loads(text.encode())
        else:
            assert repr(json_text.loads(text.encode())) == repr(expected)


def test_the_parser_never_gets_more_than_a_piece(monkeypatch):
    request, sizes, parse = {"where": {"a": {"not": list(range(200_000))}, "b": ["x,]"] * 100_000}}, [], orjson.loads
    monkeypatch.setattr(orjson, "loads", lambda text: sizes.append(len(text)) or parse(text))
    assert json_text.loads(orjson.dumps(request)) == request
    assert max(sizes) <= json_text.PIECE_BYTES + len("[]")


def test_bottomless_nesting_is_refused():
    with pytest.raises(json_text.NotJson, match="too deeply"):
        json_text.loads(b"[" * 1_000_000 + b"]" * 1_000_000)
