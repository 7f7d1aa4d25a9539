"""A node as a card in the picture: its branch, its size, and its classes or its mean."""

from collections.abc import Iterator

from tallytree_core.export import colours, wording
from tallytree_core.export.canvas import Canvas, Font, number
from tallytree_core.export.printable import printable
from tallytree_core.export.wording import mean_text, shown
from tallytree_core.prose import counted, percent, size
from tallytree_core.scoring.structure import class_shares
from tallytree_schemas.trees import Node, Tree

WIDTH = 236

_PADDING = 11
_INNER = WIDTH - 2 * _PADDING
_LINE = 15
_BAR = 9
_BELOW_LINES = 47
_BRANCH = Font(12, bold=True)
_SMALL = Font(11, colours.MUTED)
_OUTCOME = Font(11)
_RATE = Font(12, colours.BLUE, bold=True)
_RATE_WIDTH = 48
_LISTED_CLASSES = 12
_RIM = f'stroke="{colours.CARD}"'


class Cards:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self.bands = colours.class_bands(tree)
        named = {predictor.name: predictor for predictor in tree.predictors}
        beside_id = _INNER - _SMALL.width(f" #{len(tree.nodes)}")
        self._lines = [wording.branch_lines(node, named, beside_id, _BRANCH.width) for node in tree.nodes]
        ends = [end for node in tree.nodes for end in _spread(node)]
        self.scale = min(ends), max(ends)
        """The ends of the axis that all cards draw a continuous target on."""

    def height(self, node: Node) -> float:
        return _LINE * len(self._lines[node.id]) + _BELOW_LINES

    def draw(self, canvas: Canvas, node: Node, x: float, y: float) -> None:
        canvas.append(f'<g data-node="{node.id}" transform="translate({number(x)} {number(y)})">')
        canvas.title("\n".join(self._tooltip(node)))
        canvas.box(0, 0, WIDTH, self.height(node), colours.CARD, f'rx="7" stroke="{colours.BORDER}"')
        canvas.text(WIDTH - _PADDING, 19, f"#{node.id}", _SMALL, "end")
        for place, line in enumerate(self._lines[node.id]):
            canvas.text(_PADDING, 19 + place * _LINE, line, _BRANCH)
        top = _LINE * len(self._lines[node.id]) + 12
        (self._class_bar if self.bands else self._mean_bar)(canvas, node, top)
        rows = counted(node.n, "row")
        canvas.text(WIDTH - _PADDING, top + 25, rows, _SMALL, "end")
        self._outcome(canvas, node, top + 25, _INNER - _SMALL.width(f"  {rows}"))
        canvas.append("</g>\n")

    def _class_bar(self, canvas: Canvas, node: Node, top: float) -> None:
        left, length = float(_PADDING), _INNER
        if len(self.bands) == 2:
            # The same class's rate on every card, so that the eye can run down them.
            length -= _RATE_WIDTH
            canvas.text(WIDTH - _PADDING, top + _BAR - 0.5, percent(self.bands[0].share(node)), _RATE, "end")
        for band in self.bands:
            if width := length * band.share(node):
                canvas.box(left, top, width, _BAR, band.colour, f'{_RIM} stroke-width="0.6"')
                left += width

    def _mean_bar(self, canvas: Canvas, node: Node, top: float) -> None:
        low, high = self.scale

        def at(value: float) -> float:
            return _PADDING + _INNER * ((value - low) / (high - low) if high > low else 0.5)

        start, end = map(at, _spread(node))
        canvas.box(_PADDING, top + 3, _INNER, 3, colours.TRACK, 'rx="1.5"')
        canvas.box(start, top + 1, end - start, 7, colours.PALE_BLUE, 'rx="3.5"')
        canvas.box(at(self._tree.nodes[0].mean or 0) - 0.6, top - 2, 1.2, _BAR + 4, colours.MUTED)
        canvas.dot(at(node.mean or 0), top + 4.5, 4.5, colours.BLUE, _RIM)

    def _outcome(self, canvas: Canvas, node: Node, baseline: float, room: float) -> None:
        tree = self._tree
        if tree.target.categories is None:
            canvas.text(_PADDING, baseline, _OUTCOME.fit(f"mean {mean_text(tree, node.mean or 0)}", room), _OUTCOME)
            return
        place = tree.target.categories.index(node.predicted)
        colour = next(band.colour for band in self.bands if place in band.places)
        before, after = ("predicts ", "") if len(self.bands) == 2 else ("", f": {percent(class_shares(node)[place])}")
        canvas.dot(_PADDING + 4, baseline - 4, 4, colour)
        name = _OUTCOME.fit(shown(node.predicted), room - 13 - _OUTCOME.width(before + after))
        canvas.text(_PADDING + 13, baseline, before + name + after, _OUTCOME)

    def _tooltip(self, node: Node) -> Iterator[str]:
        tree = self._tree
        yield f"Node {node.id}: {counted(node.n, 'row')}, {percent(node.n / tree.nodes[0].n)} of all"
        yield from map(printable, node.rule)
        if tree.target.categories is None:
            yield f"mean {wording.outcome(tree, node)}"
        classes = sorted(zip(tree.target.categories or [], node.counts or [], strict=True), key=lambda pair: -pair[1])
        for category, count in classes[:_LISTED_CLASSES]:
            yield f"{shown(category)}: {size(count)} ({percent(count / node.n)})"
        if node.stop_reason:
            yield printable(node.stop_reason)


def _spread(node: Node) -> tuple[float, float]:
    mean, std_dev = node.mean or 0, node.std_dev or 0
    return mean - std_dev, mean + std_dev
