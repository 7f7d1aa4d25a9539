"""A batch as JSON bytes, cut into terms without being parsed."""

import numpy as np

from tallytree_core.adtree.arrays import NONE, Bytes, Ints
from tallytree_core.kernel import kernel, step

_QUOTE, _BACKSLASH, _COMMA, _COLON, _OPEN_LIST, _CLOSE_LIST, _OPEN_OBJECT, _CLOSE_OBJECT = b'"\\,:[]{}'
_SPACE, _TAB, _NEWLINE, _RETURN = b" \t\n\r"


@step
def _colon(member: Bytes) -> int:
    """Where the colon after the member's name stands, or NONE."""
    name = _skip_space(member, 0)
    colon = _skip_space(member, _string_end(member, name) + 1)
    return colon if colon < member.size and member[name] == _QUOTE and member[colon] == _COLON else NONE


@kernel
def list_terms(text: Bytes, starts: Ints, ends: Ints, listed: Bytes) -> bool:
    """Write `["sex","female","age",18]`. False if a term does not start with a name and a colon."""
    at = 0
    for term in range(starts.size):
        spelling = text[starts[term] : ends[term]]
        colon = _colon(spelling)
        if colon == NONE:
            return False
        listed[at] = _COMMA
        for offset in range(spelling.size):
            listed[at + 1 + offset] = _COMMA if offset == colon else spelling[offset]
        at += 1 + spelling.size
    listed[0], listed[at] = _OPEN_LIST, _CLOSE_LIST
    return True


@step
def _string_end(text: Bytes, at: int) -> int:
    """Where the quote stands that closes the one `at`, or at least `text.size` if there is none."""
    at += 1
    while at < text.size and text[np.uint64(at)] != _QUOTE:
        at += 2 if text[np.uint64(at)] == _BACKSLASH else 1
    return at


@step
def _skip_space(text: Bytes, at: int) -> int:
    while at < text.size and text[at] in (_SPACE, _TAB, _NEWLINE, _RETURN):
        at += 1
    return at


@step
def _member_end(text: Bytes, at: int) -> int:
    """Where the comma or brace that ends this member stands, or at least `text.size` if there is none."""
    depth = 0
    while at < text.size:
        byte = text[np.uint64(at)]
        if byte == _QUOTE:
            at = _string_end(text, at)
        elif byte in (_OPEN_LIST, _OPEN_OBJECT):
            depth += 1
        elif depth == 0 and byte in (_COMMA, _CLOSE_OBJECT):
            break
        elif byte in (_CLOSE_LIST, _CLOSE_OBJECT):
            depth -= 1
        at += 1
    return at


@kernel
def split_queries(text: Bytes, starts: Ints, ends: Ints, offsets: Ints) -> tuple[int, int]:
    """Cut a list of objects, less its opening bracket, into their members.

    Stops before a query that is cut short, irregular or finds no room. Gives the number before it, and its start.
    """
    queries = terms = at = offsets[0] = 0
    while queries + 1 < offsets.size:
        cursor = _skip_space(text, at)
        if cursor >= text.size or text[cursor] != _OPEN_OBJECT:
            break
        inside = _skip_space(text, cursor + 1)
        if inside < text.size and text[inside] == _CLOSE_OBJECT:
            cursor = inside
        while cursor < text.size and text[cursor] != _CLOSE_OBJECT and terms < starts.size:
            starts[terms] = _skip_space(text, cursor + 1)
            cursor = ends[terms] = _member_end(text, starts[terms])
            terms += 1
        if cursor >= text.size or text[cursor] != _CLOSE_OBJECT:
            break
        cursor = _skip_space(text, cursor + 1)
        if cursor >= text.size or text[cursor] not in (_COMMA, _CLOSE_LIST):
            break
        queries += 1
        offsets[queries] = terms
        at = cursor + 1
        if text[cursor] == _CLOSE_LIST:
            break
    return queries, at
