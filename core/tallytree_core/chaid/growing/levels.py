"""A level as callers see it: each node's competing predictors, and the tree so far."""

from copy import copy

from tallytree_core.chaid.growing.conditions import conditions
from tallytree_core.chaid.growing.figures import reported_test
from tallytree_core.chaid.growing.sapling import Sapling
from tallytree_core.chaid.offers import Ballot, Offer, Offers
from tallytree_core.export.wording import label
from tallytree_core.scoring.finish import finish, predicting
from tallytree_schemas.trainings import Competitor, Contest, Level
from tallytree_schemas.trees import Node


def show_level(sapling: Sapling, depth: int, offers: Offers) -> Level:
    """The contests at `depth`, and the tree as it stood before or, if they are merged, just after."""
    ballot, merged, contests = Ballot(offers, len(sapling.contested[depth])), depth < sapling.depth, []
    for place, node in enumerate(sapling.nodes[id] for id in sapling.contested[depth]):
        chosen = node.split_predictor
        if not merged and isinstance(pick := sapling.pick(ballot, place, node, {}), Offer):
            chosen = sapling.plan.predictors[pick.predictor].name
        competitors = [_competitor(sapling, offer, node) for offer in ballot.ranked(place)]
        contests.append(Contest(node=node.id, competitors=competitors, chosen=chosen))
    shown = [copy(node) for node in sapling.nodes if node.depth <= depth]
    if merged:
        still_open = set(sapling.contested[depth + 1])
        shown += [_unsplit(node, node.id in still_open) for node in sapling.nodes if node.depth == depth + 1]
    tree = finish(predicting(sapling.settings, sapling.target, sapling.variables, shown))
    return Level(depth=depth, merged=merged, target=tree.target, nodes=contests, tree=tree.nodes)


def _competitor(sapling: Sapling, offer: Offer, node: Node) -> Competitor:
    variable = sapling.variables[offer.predictor]
    groups = conditions(variable, offer.group_of, node, sapling.nodes)
    labels = [label(group, variable) for group in groups]
    return Competitor(predictor=variable.name, groups=groups, labels=labels, **reported_test(offer, sapling.plan))


def _unsplit(node: Node, still_open: bool) -> Node:
    kept = ("id", "parent", "depth", "condition", "n", "counts", "mean", "std_dev", "default_child", "predicted")
    return Node(**{name: getattr(node, name) for name in kept}, stop_reason=None if still_open else node.stop_reason)
