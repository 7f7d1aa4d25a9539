"""The query logs that the counting benchmarks share, and their peer."""

import numpy as np
import polars as pl
from pyroaring import BitMap, FrozenBitMap

from benchmarks.harness import DATA

BROWN = DATA / "brown.parquet"
TAGGER_SHAPES = [
    ("pos",),
    ("word",),
    ("word", "pos"),
    ("last3", "pos"),
    ("prev_pos", "pos"),
    ("pos", "next_pos"),
    ("prev_pos", "pos", "next_pos"),
    ("prev_word", "word", "pos"),
    ("word", "pos", "next_word"),
    ("capitalisation", "has_hyphen", "has_digit", "pos"),
]


def tagger_log(brown, start=300_000, tokens=5000):
    """Each shape, for each tag that the corpus ever gives to each running token."""
    tags = dict(brown.group_by("word").agg(pl.col("pos").unique().sort()).iter_rows())
    candidates = (row | {"pos": tag} for row in brown[start : start + tokens].to_dicts() for tag in tags[row["word"]])
    return [{name: row[name] for name in shape} for row in candidates for shape in TAGGER_SHAPES]


def dense_table(rows=2_000_000, columns=30, seed=0):
    """Synthetic columns of 2 to 12 values, each with shares of its own."""
    random = np.random.default_rng(seed)
    shares = [random.dirichlet(np.full(random.integers(2, 13), 2.0)) for _ in range(columns)]
    return pl.DataFrame({f"c{c}": random.choice(p.size, rows, p=p).astype(np.int8) for c, p in enumerate(shares)})


def random_log(frame, queries=5000, seed=0):
    """Two to five columns of a random row, so that common values are asked for more often."""
    random = np.random.default_rng(seed)
    rows = frame[random.integers(frame.height, size=queries)].to_dicts()
    return [
        {name: row[name] for name in random.permutation(frame.columns)[: random.integers(2, 6)].tolist()}
        for row in rows
    ]


class RoaringIndex:
    """A bitmap for each value, intersected smallest first."""

    def __init__(self, frame, queries):
        self.bitmaps, self.values = {}, {}
        for name in {name for query in queries for name in query}:
            groups = frame.select(name).with_row_index().group_by(name).agg("index")
            self.values[name] = groups[name].drop_nulls().sort()
            self.bitmaps |= {(name, value): FrozenBitMap(rows) for value, rows in groups.iter_rows()}
        self.nothing, self.everything = FrozenBitMap(), FrozenBitMap(range(frame.height))

    def count(self, where):
        return _intersection_size([self.bitmaps.get(term, self.nothing) for term in where.items()])

    def counts(self, queries):
        return list(map(self.count, queries))

    def counts_of_sets(self, queries):
        """Lists, `not` and half-open ranges, with each condition's union made once."""
        unions = {}

        def rows(name, condition):
            if (key := (name, repr(condition))) not in unions:
                unions[key] = self._rows(name, condition)
            return unions[key]

        return [_intersection_size([rows(*term) for term in where.items()]) for where in queries]

    def _rows(self, name, condition):
        if isinstance(condition, list):
            return BitMap.union(BitMap(), *(self.bitmaps.get((name, value), self.nothing) for value in condition))
        if not isinstance(condition, dict):
            return self.bitmaps.get((name, condition), self.nothing)
        if "not" in condition:
            return self.everything - self._rows(name, condition["not"])
        values = self.values[name]
        return self._rows(
            name, values[values.search_sorted(condition["ge"]) : values.search_sorted(condition["lt"])].to_list()
        )


def _intersection_size(bitmaps):
    if len(bitmaps) == 1:
        return len(bitmaps[0])
    bitmaps.sort(key=len)
    rows = bitmaps[0]
    for bitmap in bitmaps[1:-1]:
        rows = rows & bitmap
    return rows.intersection_cardinality(bitmaps[-1])
