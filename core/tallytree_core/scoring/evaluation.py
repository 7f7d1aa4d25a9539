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
    note = f"Rows of a class that training never saw: {unknown:,}. They count as mistakes, and in no class's counts."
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
    lines, continuous = tally[[leaf.id for leaf in leaves]], tree.target.categories is None
    sizes = lines[:, 0] if continuous else lines.sum(axis=1)
    adjusted = np.minimum(drift_p(leaves, lines) * len(leaves), 1)
    total = float(sizes.sum())
    return [
        Segment(
            node=leaf.id,
            n=whole(n),
            share=n / total,
            trained_share=leaf.n / tree.nodes[0].n,
            counts=None if continuous else [whole(count) for count in line[:-1]],
            mean=(leaf.mean or 0) + line[1] / n if continuous and n else None,
            adj_p=adj_p if n else None,
            drifted=adj_p <= _DRIFT_ALPHA,
        )
        for leaf, line, n, adj_p in zip(leaves, lines.tolist(), sizes.tolist(), adjusted.tolist(), strict=True)
    ]
