"""The experiment of Van Dam, Langkilde-Geary and Ventura (2008), on the Brown Corpus. It draws docs/images/adtree-*.

Run it as `python -m benchmarks.adtree_paper`; it takes some minutes. Times are this thread's CPU time.
"""

import time
import tracemalloc

import numpy as np
import polars as pl

from benchmarks.counts_logs import BROWN, RoaringIndex
from tallytree_core.adtree.budget import Budget
from tallytree_core.adtree.tree import ADTree
from tallytree_core.table.load import load
from tallytree_schemas.adtree import ADTreeOptions

FEATURES = {
    "w": "word",
    "b": "stem",
    "3": "last3",
    "p": "inflection",
    "c": "pos",
    "0": "simple_pos",
    "1": "subcategory",
    "s": "deriv_suffix",
    "t": "tense",
    "C": "capitalisation",
    "n": "number",
    "z": "orth_style",
    "h": "has_hyphen",
    "8": "has_digit",
    "o": "rare_word",
    "a": "rare_stem",
}
FROM_TAG = ["pos", "simple_pos", "subcategory", "tense", "number"]
NEIGHBOURS = ["prev_word", "prev_pos", "next_word", "next_pos"]
ALL = "wbc01tnzps3Ch8ao"
SETS = ["wc", "wcCh8", "wc01tn", "wc01tns3", "wbcp", "wbcpCh8", "wbcps3", "wbc01tnps3", ALL]
SETS += [f"{name}+" for name in SETS if name not in ("wbcpCh8", "wbcps3")]

BASELINE = {"arity_threshold": None, "mcv_ratio": None, "clump_ratio": None, "eager": True}
COMPLETE = BASELINE | {"arity_threshold": 100, "mcv_ratio": 0.5}
CLUMP = BASELINE | {"clump_ratio": 0.5}
BOTH = COMPLETE | {"clump_ratio": 0.5}
VARIANTS = {"Baseline": BASELINE, "Complete + RatioMCV": COMPLETE, "Clump": CLUMP, "Both": BOTH, "Our default": {}}
THRESHOLDS = [5, 10, 20, 50, 100, 200, 500, 1000, 5000, 10_000, 50_000]
SWEPT_SETS = ["wc01tns3", ALL, "wc01tn+", "wbcp+"]
LEAF_LISTS = [0, 4, 16, 64, 256]
RATIOS = [0.5, 0.6, 0.7, 0.8, 0.9, 0.99]
FIRST_SENTENCE, SENTENCES, SENTENCES_A_BATCH = 15_000, 100, 10


def shapes(feature_set):
    """What the tagger asks of a word and a candidate tag: the numerator and denominator of each probability.

    A feature that follows from the tag is given the word and the earlier such features. One that follows from the word
    is given the tag, and again given all of the tag's features. The tag is given each neighbour, and both.
    """
    names = [FEATURES[code] for code in feature_set.rstrip("+")]
    of_tag = [name for name in FROM_TAG if name in names]
    conditionals = [(name, ["word", *of_tag[:index]]) for index, name in enumerate(of_tag)]
    conditionals += [(name, given) for name in names if name not in of_tag for given in (["pos"], of_tag)]
    conditionals += [("pos", [name for name in names if name not in (*of_tag, "word", "stem")])]
    if feature_set.endswith("+"):
        contexts = [[name] for name in NEIGHBOURS] + [["prev_pos", "next_pos"], NEIGHBOURS]
        conditionals += [("pos", [*own, *context]) for context in contexts for own in ([], ["word"])]
    return sorted({tuple(sorted(shape)) for name, given in conditionals for shape in (given, [name, *given])})


class Experiment:
    """One feature set's table, and its log in batches of sentences."""

    def __init__(self, brown, feature_set):
        asked = shapes(feature_set)
        frame = brown.select(sorted({name for shape in asked for name in shape}))
        self.table = load(frame).table
        sentence = pl.col("sentence_id").cast(pl.Int64) - FIRST_SENTENCE
        tokens = brown.filter(sentence.is_between(0, SENTENCES - 1)).with_columns(batch=sentence // SENTENCES_A_BATCH)
        tags = brown.select("word", *FROM_TAG).unique(maintain_order=True)
        candidates = tokens.drop(FROM_TAG).join(tags, on="word", maintain_order="left_right")
        self.batches = [
            [{name: row[name] for name in shape} for row in batch.to_dicts() for shape in asked]
            for batch in candidates.partition_by("batch")
        ]
        index = RoaringIndex(frame, self.batches[0])
        distinct = {tuple(where.items()): where for batch in self.batches for where in batch}
        counts = {key: index.count(where) if where else frame.height for key, where in distinct.items()}
        self.expected = [[counts[tuple(where.items())] for where in batch] for batch in self.batches]
        self.grow({})  # Loads the kernels and the dictionaries.

    def grow(self, options):
        """The nodes and the seconds so far after each batch, with every answer checked."""
        tree = ADTree(self.table, 1, Budget(8 << 30), ADTreeOptions(**options), threads=1)
        nodes, seconds = [], []
        for batch, expected in zip(self.batches, self.expected, strict=True):
            start = time.thread_time()
            counts, _ = tree.counts(batch)
            seconds.append(time.thread_time() - start)
            assert counts.tolist() == expected
            nodes.append(tree.info().nodes)
        tree.close()
        return nodes, np.cumsum(seconds).tolist()


def measurements(brown, feature_set):
    """A row for each variant and for each point of the sweeps."""
    experiment = Experiment(brown, feature_set)

    def row(sweep, setting, options, runs=1):
        nodes, seconds = min((experiment.grow(options) for _ in range(runs)), key=lambda run: run[1][-1])
        return {"set": feature_set, "sweep": sweep, "setting": setting, "nodes": nodes, "seconds": seconds}

    for name, options in VARIANTS.items():
        tracemalloc.start()
        traced = row("variant", name, options) | {"peak": tracemalloc.get_traced_memory()[1]}
        tracemalloc.stop()
        # Tracing slows only the Python part, which a long run hardly notices.
        yield traced if traced["seconds"][-1] > 10 else traced | row("variant", name, options, runs=3)
    for threshold in THRESHOLDS:
        yield row("arity_threshold", threshold, COMPLETE | {"arity_threshold": threshold})
    if feature_set in SWEPT_SETS:
        for ratio in RATIOS:
            yield row("mcv_ratio", ratio, COMPLETE | {"mcv_ratio": ratio})
            yield row("clump_ratio", ratio, CLUMP | {"clump_ratio": ratio})
        for rows in LEAF_LISTS:
            yield row("leaf_list", rows, {"leaf_list": rows}, runs=2)
        for name, options in list(VARIANTS.items())[:-1]:
            yield row("when it pays", name, options | {"eager": False}, runs=2)


def main():
    from benchmarks.adtree_paper_plots import draw, summary

    brown = pl.read_parquet(BROWN)
    rows = [row for feature_set in SETS for row in measurements(brown, feature_set)]
    print(summary(rows))
    draw(rows)


if __name__ == "__main__":
    main()
