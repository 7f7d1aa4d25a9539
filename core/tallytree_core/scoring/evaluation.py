"""Judging a tree on rows that it may not have been grown on."""

from collections.abc import Sequence

import numpy as np

from tallytree_core.scoring.gains import confusion, gains
from tallytree_core.scoring.risk import loss_sums, risk, risk_from
from tallytree_core.scoring.structure import leaves_of, whole
from tallytree_core.scoring.tally import Tally
from tallytree_schemas.errors import InvalidRequest
from tallytree_schemas.trees import Evaluation, Segment, Tree, Validated

_DRIFT_ALPHA = 0.05


def held_out(tree: Tree, tally: Tally) -> Validated:
    if not tally.any():
        raise InvalidRequest("validation: no row was held out. Hold out a larger share.", field="validation")
    found = evaluation(tree, tally)
    return Validated(method="holdout", risk=found.risk, evaluation=found)


def cross_validated(folds: Sequence[tuple[Tree, Tally]]) -> Validated:
    """Pool the folds, each a tree and the tally of the rows that it was grown without."""
    sums = [loss_sums(tree, tally) for tree, tally in folds]
    fold_risks = [risk_from(fold).estimate for fold in sums if fold[0]]
    return Validated(method="folds", risk=risk_from(np.sum(sums, axis=0)), fold_risks=fold_risks)


def evaluation(tree: Tree, tally: Tally) -> Evaluation:
    found = risk(tree, tally)
    segments = _segments(tree, tally)
    unknown = 0 if tree.target.categories is None else whole(tally[:, -1].sum())
    note = (
        f"{unknown:,} rows have a class that training never saw. They count as mistakes, and are in no class's counts."
    )
    return Evaluation(
        n=whole(sum(segment.n for segment in segments)),
        risk=found,
        confusion=confusion(tree, segments),
        gains=gains(tree, segments),
        segments=segments,
        unseen_classes=unknown,
        notes=[note] if unknown else [],
    )


def _segments(tree: Tree, tally: Tally) -> list[Segment]:
    from tallytree_core.scoring.drift import drift_p  # It brings in scipy, which scoring alone can do without.

    leaves = leaves_of(tree)
    sizes = tally[:, 0] if tree.target.categories is None else tally.sum(axis=1)
    total, segments = sizes.sum(), []
    for leaf in leaves:
        line, n = tally[leaf.id], sizes[leaf.id]
        segment = Segment(node=leaf.id, n=whole(n), share=n / total, trained_share=leaf.n / tree.nodes[0].n)
        if leaf.mean is None:
            segment.counts = [whole(count) for count in line[:-1].tolist()]
        elif n:
            segment.mean = leaf.mean + float(line[1] / n)
        if n:
            segment.adj_p = min(1.0, drift_p(leaf, line) * len(leaves))
            segment.drifted = segment.adj_p <= _DRIFT_ALPHA
        segments.append(segment)
    return segments
