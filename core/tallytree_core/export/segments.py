"""The segment table: a row for each leaf."""

import polars as pl

from tallytree_core.export.files import csv_text
from tallytree_core.export.wording import rules_of
from tallytree_core.prose import as_text
from tallytree_core.scoring.structure import class_shares, leaves_of
from tallytree_core.table.wire import read_values
from tallytree_schemas.trees import Node, Tree


def write(tree: Tree) -> str:
    return csv_text(segment_table(tree))


def segment_table(tree: Tree) -> pl.DataFrame:
    """Each leaf's rule, size and prediction, then its rate of each class or its mean, with 95% intervals."""
    leaves, rules = leaves_of(tree), rules_of(tree.nodes, tree.predictors)
    columns = [
        pl.Series("node", [leaf.id for leaf in leaves]),
        pl.Series("rule", [" and ".join(rules[leaf.id]) or "all rows" for leaf in leaves]),
        pl.Series("n", [leaf.n for leaf in leaves], strict=False),
        pl.Series("share", [leaf.n / tree.nodes[0].n for leaf in leaves]),
    ]
    if tree.target.categories is None:
        means = pl.Series("predicted", [leaf.mean for leaf in leaves], pl.Float64)
        spreads = pl.Series("std_dev", [leaf.std_dev for leaf in leaves], pl.Float64)
        return pl.DataFrame([*columns, means, means.alias("mean"), *_intervals(leaves, 0, ""), spreads])
    columns.append(read_values([leaf.predicted for leaf in leaves], tree.target.column).alias("predicted"))
    shares = zip(*map(class_shares, leaves), strict=True)
    for place, (category, overall) in enumerate(zip(tree.target.categories, class_shares(tree.nodes[0]), strict=True)):
        rates, suffix = pl.Series(next(shares)), f"_{as_text(category)}"
        lift = (rates / overall).fill_nan(None)
        columns += [rates.alias(f"rate{suffix}"), *_intervals(leaves, place, suffix), lift.alias(f"lift{suffix}")]
    return pl.DataFrame(columns)


def _intervals(leaves: list[Node], place: int, suffix: str) -> list[pl.Series]:
    return [
        pl.Series(
            name + suffix, [leaf.intervals[place][end] if leaf.intervals else None for leaf in leaves], pl.Float64
        )
        for end, name in enumerate(("lower", "upper"))
    ]
