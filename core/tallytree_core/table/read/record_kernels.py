"""Splitting JSON Lines into the spans of its values. Text is padded, and spans are packed, as in `kernels`."""

from numpy import uint64

from tallytree_core.intrinsics import lowest_bit, word_at
from tallytree_core.kernel import kernel
from tallytree_core.table.read.kernels import Array, places_of

_LF, _CR, _QUOTE, _SPACE, _TAB, _BACKSLASH, _COMMA, _COLON, _N = b'\n\r" \t\\,:n'
_OPEN, _CLOSE, _OPEN_LIST, _CLOSE_LIST = b"{}[]"
IRREGULAR = -1


@kernel
def _after_spaces(text: Array, at: int) -> int:
    while text[uint64(at)] == _SPACE or text[uint64(at)] == _TAB:
        at += 1
    return at


@kernel
def _after_string(text: Array, at: int) -> int:
    at += 1
    while True:
        stops = places_of(text, at, _QUOTE) | places_of(text, at, _BACKSLASH) | places_of(text, at, _LF)
        if stops == 0:
            at += 64
            continue
        at += lowest_bit(stops)
        if text[uint64(at)] != _BACKSLASH:
            return at + 1 if text[uint64(at)] == _QUOTE else IRREGULAR
        at += 2


@kernel
def _after_nested(text: Array, at: int) -> int:
    depth = 0
    while at != IRREGULAR and text[at] != _LF:
        byte = text[at]
        at = _after_string(text, at) if byte == _QUOTE else at + 1
        depth += (byte in (_OPEN, _OPEN_LIST)) - (byte in (_CLOSE, _CLOSE_LIST))
        if depth == 0:
            return at
    return IRREGULAR


@kernel
def _after_value(text: Array, at: int) -> int:
    """Whether the value is valid is seen later, and once for each distinct one."""
    byte = text[uint64(at)]
    if byte == _QUOTE:
        return _after_string(text, at)
    if byte in (_OPEN, _OPEN_LIST):
        return _after_nested(text, at)
    stops = places_of(text, at, _COMMA) | places_of(text, at, _CLOSE) | places_of(text, at, _LF)
    return at + lowest_bit(stops) if stops != 0 and stops & 1 == 0 else IRREGULAR


@kernel
def _find_key(text: Array, at: int, size: int, key_text: Array, keys: Array, key: int) -> int:
    """Which of `keys` is at `at`, trying `key` first. A row of `keys` is a start, a length and a column."""
    for _ in range(len(keys)):
        key = key if key < len(keys) else 0
        start, length, done = keys[key, 0], keys[key, 1], 0
        if at + length < size:
            while length - done > 8 and word_at(text, at + done) == word_at(key_text, start + done):
                done += 8
            differences = word_at(text, at + done) ^ word_at(key_text, start + done)
            if length - done <= 8 and differences << uint64(64 - 8 * (length - done)) == 0:
                return key
        key += 1
    return IRREGULAR


@kernel
def split_records(
    text: Array, at: int, size: int, key_text: Array, keys: Array, spans: Array, bare: Array
) -> tuple[int, int]:
    """Fill rows of `spans`, all 0, from the lines of `text[at:size]`, and mark in `bare` the columns that hold more
    than strings and null. Gives the rows and where they end, which is IRREGULAR unless each line is empty or one
    object with known keys.
    """
    row = 0
    while at < size and row < len(spans):
        at = _after_spaces(text, at)
        if text[at] == _OPEN:
            at, key = _after_spaces(text, at + 1), 0
            more = text[at] != _CLOSE
            while more:
                key = _find_key(text, at, size, key_text, keys, key)
                if key == IRREGULAR:
                    return row, IRREGULAR
                colon = _after_spaces(text, at + keys[key, 1])
                start = _after_spaces(text, colon + 1)
                end = _after_value(text, start)
                if end == IRREGULAR or text[uint64(colon)] != _COLON:
                    return row, IRREGULAR
                spans[row, keys[key, 2]] = start << 32 | (end - start)
                if text[uint64(start)] != _QUOTE and text[uint64(start)] != _N:
                    bare[keys[key, 2]] = True
                at, key = _after_spaces(text, end), key + 1
                more = text[uint64(at)] == _COMMA
                if more:
                    at = _after_spaces(text, at + 1)
            if text[at] != _CLOSE:
                return row, IRREGULAR
            at, row = _after_spaces(text, at + 1), row + 1
        if text[at] != _LF and text[at] != _CR:
            return row, IRREGULAR
        at += 1
    return row, at
