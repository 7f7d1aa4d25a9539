"""Large files of JSON Lines, coded as delimited files are, with each value's JSON as its cell."""

import json
from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from tallytree_core.table.read.blocks import Split, padded
from tallytree_core.table.read.convert import read_each
from tallytree_core.table.read.objects import text_of
from tallytree_core.table.read.record_kernels import IRREGULAR, split_records

_SPLIT_CELLS = 1 << 18
_PLAIN = r'^(?:"[^\\\x00-\x1f]*"|-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?|true|false|null|)$'


class Splitter:
    """Splits the lines whose keys are among `keys`, with or without escapes for their letters."""

    def __init__(self, keys: Iterable[str]) -> None:
        keys = list(keys)
        spelled = {
            json.dumps(key, ensure_ascii=escapes).encode(): column
            for escapes in (False, True)
            for column, key in enumerate(keys)
        }
        lengths = np.array([len(key) for key in spelled], np.int64)
        self._key_text = padded(b"".join(spelled))
        self._keys = np.column_stack([np.cumsum(lengths) - lengths, lengths, np.array([*spelled.values()], np.int64)])
        self.bare = np.zeros(len(keys), np.bool_)
        """For each key, whether it has had a value other than a string or null."""

    def splits(self, block: bytes) -> Iterator[Split | None]:
        """Ends with None if some line is irregular."""
        text, at, width = padded(block), 0, len(self.bare)
        while at < len(block):
            spans = np.zeros((max(_SPLIT_CELLS // max(width, 1), 256), width), np.int64)
            rows, at = split_records(text, at, len(block), self._key_text, self._keys, spans, self.bare)
            if at == IRREGULAR:
                yield None
                return
            yield Split(text, spans[:rows])

    def count(self, block: bytes) -> int | None:
        """The records, or None if some line is irregular."""
        rows = 0
        for split in self.splits(block):
            if split is None:
                return None
            rows += len(split.spans)
        return rows


def decoded(cells: pl.Series) -> pl.Series:
    """The text of JSON values. Raises ValueError for one that is not valid."""
    cells = cells.str.strip_chars_end(" \t")
    texts = cells.str.strip_chars('"').set(cells == "null", None)
    others = (~cells.str.contains(_PLAIN)).arg_true()
    return texts.scatter(others, read_each(cells.gather(others), lambda cell: text_of(json.loads(cell)), pl.String()))
