"""Splitting JSON Lines into the spans of its values. Text is padded, and spans are packed, as in `kernels`."""

import json
from collections.abc import Iterable
from itertools import chain

import numpy as np
from numpy import uint64

from tallytree_core.intrinsics import lowest_bit, word_at
from tallytree_core.kernel import inlined, kernel, subkernel
from tallytree_core.table.numbering import Array
from tallytree_core.table.read.source import check_columns
from tallytree_core.table.text.cells import Split, padded
from tallytree_core.table.text.kernels import places_of

_LF, _CR, _QUOTE, _SPACE, _TAB, _BACKSLASH, _COMMA, _COLON, _N = b'\n\r" \t\\,:n'
_OPEN, _CLOSE, _OPEN_LIST, _CLOSE_LIST = b"{}[]"
IRREGULAR = -1
_SPLIT_CELLS = 1 << 18


class Splitter:
    """Splits the lines whose keys it has learnt, with or without escapes for their letters."""

    def __init__(self) -> None:
        self.keys: list[str] = []
        self.bare = np.zeros(0, np.bool_)
        """For each key, whether it has had a value other than a string or null."""
        self._key_text, self._spellings = padded(b""), np.empty((0, 3), np.int64)

    def learn(self, records: Iterable[Iterable[str]]) -> bool:
        """Whether any of their keys was new."""
        keys = dict.fromkeys(chain(self.keys, *records))
        check_columns(len(keys))
        if len(keys) == len(self.keys):
            return False
        spelled = {
            json.dumps(key, ensure_ascii=escapes).encode(): column
            for escapes in (False, True)
            for column, key in enumerate(keys)
        }
        lengths = np.array([len(key) for key in spelled])
        self._key_text = padded(b"".join(spelled))
        self._spellings = np.column_stack([lengths.cumsum() - lengths, lengths, [*spelled.values()]])
        self.keys, self.bare = list(keys), np.pad(self.bare, (0, len(keys) - len(self.keys)))
        return True

    def split(self, text: Array, at: int, size: int) -> tuple[Split, int, bool]:
        """Some rows of `text[at:size]`, where they end, and whether the line there is one that cannot be split."""
        width = len(self.keys)
        spans = np.empty((max(_SPLIT_CELLS // (width or 1), 256), width), np.int64)
        rows, at = _split_records(text, at, size, self._key_text, self._spellings, spans, self.bare)
        return Split(text, spans[:rows]), at, at < size and rows < len(spans)


@inlined
def _after_spaces(text: Array, at: int) -> int:
    while text[uint64(at)] == _SPACE or text[uint64(at)] == _TAB:
        at += 1
    return at


@inlined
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


@subkernel
def _after_nested(text: Array, at: int) -> int:
    depth = 0
    while at != IRREGULAR and text[at] != _LF:
        byte = text[at]
        at = _after_string(text, at) if byte == _QUOTE else at + 1
        depth += (byte in (_OPEN, _OPEN_LIST)) - (byte in (_CLOSE, _CLOSE_LIST))
        if depth == 0:
            return at
    return IRREGULAR


@inlined
def _after_value(text: Array, at: int) -> int:
    """Whether the value is valid is seen later, and once for each distinct one."""
    byte = text[uint64(at)]
    if byte == _QUOTE:
        return _after_string(text, at)
    if byte in (_OPEN, _OPEN_LIST):
        return _after_nested(text, at)
    end = at
    while True:
        stops = places_of(text, end, _COMMA) | places_of(text, end, _CLOSE) | places_of(text, end, _LF)
        if stops != 0:
            end += lowest_bit(stops)
            return end if end > at else IRREGULAR
        end += 64


@inlined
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
def _split_records(
    text: Array, at: int, size: int, key_text: Array, keys: Array, spans: Array, bare: Array
) -> tuple[int, int]:
    """Fill rows of `spans` from the lines of `text[at:size]`, and mark in `bare` the columns that hold more
    than strings and null. Gives the rows and where they end, which is at the first line that is neither empty nor
    one object with known keys.
    """
    row = 0
    while at < size and row < len(spans):
        line, at = at, _after_spaces(text, at)
        is_object = text[at] == _OPEN
        if is_object:
            spans[row] = 0
            at, key = _after_spaces(text, at + 1), 0
            more = text[at] != _CLOSE
            while more:
                key = _find_key(text, at, size, key_text, keys, key)
                if key == IRREGULAR:
                    return row, line
                colon = _after_spaces(text, at + keys[key, 1])
                start = _after_spaces(text, colon + 1)
                end = _after_value(text, start)
                if end == IRREGULAR or text[uint64(colon)] != _COLON:
                    return row, line
                spans[row, keys[key, 2]] = start << 32 | (end - start)
                if text[uint64(start)] != _QUOTE and text[uint64(start)] != _N:
                    bare[keys[key, 2]] = True
                at, key = _after_spaces(text, end), key + 1
                more = text[uint64(at)] == _COMMA
                if more:
                    at = _after_spaces(text, at + 1)
            if text[at] != _CLOSE:
                return row, line
            at = _after_spaces(text, at + 1)
        if text[at] != _LF and text[at] != _CR:
            return row, line
        at, row = at + 1 + (text[at] == _CR and at + 1 < size and text[at + 1] == _LF), row + is_object
    return row, at
