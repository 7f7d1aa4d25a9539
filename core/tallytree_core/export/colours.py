"""The colours of pictures. Those of classes are Okabe and Ito's, which colour-blind people can tell apart."""

from typing import NamedTuple

from tallytree_core.export.wording import class_of_interest, shown
from tallytree_core.scoring.structure import leaves_of
from tallytree_schemas.trees import Node, Tree

INK = "#1c2430"
MUTED = "#5b6675"
LINE = "#aab3c0"
BORDER = "#d3d9e1"
PAPER = "#f6f8fa"
CARD = "#ffffff"
TRACK = "#e6eaef"
BLUE = "#0072b2"
PALE_BLUE = "#a6cee8"

_CLASSES = (BLUE, "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442")
_OTHERS = "#c3c9d2"


class Band(NamedTuple):
    """The classes that share a colour, by their places among the target's categories."""

    name: str
    colour: str
    places: list[int]

    def share(self, node: Node) -> float:
        return sum((node.counts or [])[place] / node.n for place in self.places)


def class_bands(tree: Tree) -> list[Band]:
    """A band for each class. If colours run out, classes that leaves predict go first, and the rest share a grey."""
    classes, counts = tree.target.categories or [], tree.nodes[0].counts or []
    places = list(range(len(classes)))
    if len(classes) == 2 and class_of_interest(tree):
        places.reverse()  # Its bars then start from a common edge, where they compare best.
    if len(classes) > len(_CLASSES) + 1:
        predicted = {leaf.predicted for leaf in leaves_of(tree)}
        places.sort(key=lambda place: (classes[place] not in predicted, -counts[place]))
    bands = [Band(shown(classes[place]), colour, [place]) for place, colour in zip(places, _CLASSES, strict=False)]
    if rest := places[len(bands) :]:
        bands.append(Band(f"{len(rest):,} other classes" if rest[1:] else shown(classes[rest[0]]), _OTHERS, rest))
    return bands
