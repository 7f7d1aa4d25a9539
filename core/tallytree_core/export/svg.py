"""The tree as a picture.

It grows from left to right, so that labels have room and a large tree gets longer to scroll but no smaller to read.
It has its own background and no style sheet, script or link, so it looks the same on any page and in any program.
"""

from itertools import accumulate, pairwise

from tallytree_core.export import cards, colours, wording
from tallytree_core.export.canvas import FONT_FAMILY, Canvas, Font, number
from tallytree_core.export.cards import Cards
from tallytree_core.export.layout import wrapped
from tallytree_core.export.printable import printable
from tallytree_core.scoring.structure import children_of, depth_first
from tallytree_schemas.trees import Node, Tree

_MARGIN = 24
_NARROWEST = 520
_STEM = 124  # From a card to the line that joins its children. The split's test is written along it.
_TWIG = 18
_COLUMN = cards.WIDTH + _STEM + _TWIG
_GAP = 8
_BEND = 8
_LEAVES_ON_A_SCREEN = 14

_TITLE = Font(18, bold=True)
_SUBTITLE = Font(12, colours.MUTED)
_LEGEND = Font(12)
_PREDICTOR = Font(12, bold=True)
_TEST = Font(10, colours.MUTED)


def write(tree: Tree) -> str:
    deck, children = Cards(tree), children_of(tree.nodes)
    width = max(2 * _MARGIN + max(node.depth for node in tree.nodes) * _COLUMN + cards.WIDTH, _NARROWEST)
    canvas = Canvas()
    top = _heading(canvas, tree, deck, width - 2 * _MARGIN)
    middles = _middles(tree, children, deck, top)
    for node in depth_first(tree):
        x = _MARGIN + node.depth * _COLUMN
        if below := children[node.id]:
            _fork(canvas, x + cards.WIDTH, middles[node.id], [middles[child.id] for child in below])
            _test(canvas, tree, node, x + cards.WIDTH + _STEM / 2, middles[node.id])
        deck.draw(canvas, node, x, middles[node.id] - deck.height(node) / 2)
    bottom = max(middles[node.id] + deck.height(node) / 2 for node in tree.nodes)
    notes = [printable(tree.nodes[0].stop_reason or "")] if len(tree.nodes) == 1 else []
    for place, note in enumerate(notes + wording.glossary(tree)):
        bottom = _paragraph(canvas, note, bottom if place else bottom + 8, width - 2 * _MARGIN)
    return _document(canvas, wording.title(tree), width, bottom + _MARGIN)


def _document(content: Canvas, title: str, width: float, height: float) -> str:
    size = f'width="{number(width)}" height="{number(height)}" viewBox="0 0 {number(width)} {number(height)}"'
    canvas = Canvas([f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="{FONT_FAMILY}" role="img">'])
    canvas.title(title)
    canvas.box(0, 0, width, height, colours.PAPER, 'rx="10"')
    return "".join([*canvas, *content, "</svg>\n"])


def _heading(canvas: Canvas, tree: Tree, deck: Cards, width: float) -> float:
    """Draw the title, the risk and the legend, and give the height at which they end."""
    canvas.text(_MARGIN, _MARGIN + 15, _TITLE.fit(wording.title(tree), width), _TITLE)
    y = _paragraph(canvas, f"{wording.overview(tree)}. Risk: {'; '.join(wording.risks(tree))}.", _MARGIN + 20, width)
    if not deck.bands:
        low, high = (wording.mean_text(tree, end) for end in deck.scale)
        key = f"Dot: the mean. Band: one standard deviation each way. Tick: the overall mean. Scale: {low} to {high}."
        return _paragraph(canvas, key, y, width) + 20
    heading, y = f"{_LEGEND.fit(printable(tree.target.name), 160)}:", y + 24
    canvas.text(_MARGIN, y, heading, _LEGEND)
    x = _LEGEND.width(heading) + 10
    for band in deck.bands:
        name = _LEGEND.fit(band.name, 240)
        if x + 17 + _LEGEND.width(name) > width:
            x, y = 0, y + 19
        canvas.box(_MARGIN + x, y - 10, 11, 11, band.colour, 'rx="2"')
        canvas.text(_MARGIN + x + 17, y, name, _LEGEND)
        x += 35 + _LEGEND.width(name)
    return y + 20


def _paragraph(canvas: Canvas, words: str, y: float, width: float) -> float:
    for line in wrapped(words, width, _SUBTITLE.width):
        y += 17
        canvas.text(_MARGIN, y, _SUBTITLE.fit(line, width), _SUBTITLE)
    return y


def _middles(tree: Tree, children: list[list[Node]], deck: Cards, top: float) -> list[float]:
    """The height of each card's middle. Subtrees are stacked in order, so that none overlaps another.

    A parent faces the middle of its children. In a tree too long for a screen it faces the first, so that the root
    is at the top and the picture reads downwards like an outline.
    """
    outline = sum(not below for below in children) > _LEAVES_ON_A_SCREEN
    above = [deck.height(node) / 2 for node in tree.nodes]  # How far each subtree reaches from its root's middle.
    below, drops = above.copy(), [0.0] * len(tree.nodes)
    for node in reversed(tree.nodes):
        if not (family := children[node.id]):
            continue
        steps = (below[first.id] + _gap(first, second) + above[second.id] for first, second in pairwise(family))
        offsets = list(accumulate(steps, initial=0.0))
        middle = 0 if outline else offsets[-1] / 2
        # A branch that would miss the stem by a little looks better in line with it.
        middle = next((offset for offset in offsets if abs(offset - middle) < 2 * _BEND), middle)
        for child, offset in zip(family, offsets, strict=True):
            drops[child.id] = offset - middle
        above[node.id] = max(above[node.id], above[family[0].id] + middle)
        below[node.id] = max(below[node.id], below[family[-1].id] + offsets[-1] - middle)
    middles: list[float] = []
    for node in tree.nodes:
        middles.append(top + above[0] if node.parent is None else middles[node.parent] + drops[node.id])
    return middles


def _gap(first: Node, second: Node) -> float:
    """The space between siblings: more where a family of their own begins or ends."""
    return _GAP if first.split_predictor is None and second.split_predictor is None else 2.5 * _GAP


def _fork(canvas: Canvas, x: float, y: float, ends: list[float]) -> None:
    """The lines from a card's edge to its children. The outermost bend round a corner."""
    spine, path = x + _STEM, [f"M{x:g} {number(y)}h{_STEM}"]
    for end in ends:
        if end in (ends[0], ends[-1]) and abs(end - y) > _BEND:
            bend = _BEND if end > y else -_BEND
            path.append(f"M{spine:g} {number(y)}V{number(end - bend)}q0 {bend} {_BEND} {bend}h{_TWIG - _BEND}")
        else:
            path.append(f"M{spine:g} {number(end)}h{_TWIG}")
    canvas.append(f'<path d="{"".join(path)}" fill="none" stroke="{colours.LINE}" stroke-width="1.3"/>')


def _test(canvas: Canvas, tree: Tree, node: Node, x: float, y: float) -> None:
    room = _STEM - 10
    name = wrapped(_PREDICTOR.fit(printable(node.split_predictor or ""), 2.4 * room), room, _PREDICTOR.width)
    for place, line in enumerate(reversed(name)):
        canvas.text(x, y - 7 - 13 * place, _PREDICTOR.fit(line, room), _PREDICTOR, "middle")
    lines = [*wrapped(wording.statistic_text(tree, node), room, _TEST.width), wording.p_text(node)]
    for place, line in enumerate(lines):
        canvas.text(x, y + 14 + 12 * place, line, _TEST, "middle")
