"""Choosing a training's splits from the command line, ahead of time or node by node."""

import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from tallytree.cli.output import say
from tallytree.cli.signatures import flag, option
from tallytree.cli.words import read_pairs
from tallytree_schemas.errors import InvalidRequest

if TYPE_CHECKING:
    from tallytree import Dataset, Tree
    from tallytree_schemas.trainings import Contest, Level


@dataclass(frozen=True)
class Steering:
    heading: ClassVar = "Steering"
    step: bool = flag("Show each node's competing predictors, and ask which to take.")
    choose: list[str] | None = option("NODE=COLUMN", "Split this node by this predictor; NODE= for no split.")

    def train(self, dataset: "Dataset", settings: dict[str, Any]) -> "Tree":
        chosen = self._chosen()
        settings["step"] = self.step or bool(chosen)
        with dataset.start_training(**settings) as training:
            for level in training.levels():
                choose = {each.node: chosen.pop(each.node) for each in level.nodes if each.node in chosen}
                for contest in level.nodes:
                    if self.step and contest.competitors and contest.node not in choose:
                        choose |= _ask(level, contest)
                training.merge(level.depth, choose)
            if chosen:
                raise InvalidRequest(f"--choose: the tree has no node {min(chosen)} that may split.", field="choose")
            return training.result()

    def _chosen(self) -> dict[int, str | None]:
        pairs = read_pairs(self.choose or (), "--choose", "NODE=COLUMN")
        if not all(node.isdecimal() for node in pairs):
            raise InvalidRequest("--choose takes NODE=COLUMN, where NODE is a node's number.", field="choose")
        return {int(node): column or None for node, column in pairs.items()}


def _ask(level: "Level", contest: "Contest") -> dict[int, str | None]:
    """Nothing if the user leaves the node to the rules, so that its split is not marked as forced."""
    from tallytree.cli import reports

    print(f"\n{reports.competition(level, contest)}", file=sys.stderr)
    names = [competitor.predictor for competitor in contest.competitors]
    answers: dict[str, str | None] = {name: name for name in names}
    answers |= {str(rank): name for rank, name in enumerate(names, 1)} | {"0": None}
    while True:
        say(f"Split by (a number or a name, 0 for none) [{contest.chosen or 'none'}]: ", end="")
        answer = sys.stdin.readline().strip()
        if not sys.stdin.isatty():
            say(answer)
        if not answer:
            return {}
        if answer in answers:
            return {contest.node: answers[answer]}
        say(f"{answer!r} is not among this node's competitors.")
