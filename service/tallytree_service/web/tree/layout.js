// Where each node goes. Trees run from left to right: CHAID's are shallow and bushy, and labels stay level.

export const NODE = { width: 196, height: 52 };
const COLUMN = 340;
const ROW = 58;
const BETWEEN_FAMILIES = 10;

export function childrenOf(nodes) {
  const children = nodes.map(() => []);
  for (const { id, parent } of nodes.slice(1)) children[parent].push(id);
  return children;
}

/** The nodes to fold so that at most `rows` are stacked. The root stays open; then shallow and large nodes go first. */
export function foldedToFit(nodes, rows) {
  const children = childrenOf(nodes);
  const forks = nodes.filter(({ id }) => id && children[id].length).sort((a, b) => a.depth - b.depth || b.n - a.n);
  const folded = new Set();
  let stacked = children[0].length;
  for (const { id, parent } of forks) {
    if (folded.has(parent) || stacked + children[id].length - 1 > rows) folded.add(id);
    else stacked += children[id].length - 1;
  }
  return folded;
}

export const rowsIn = (height) => Math.floor(height / (ROW + BETWEEN_FAMILIES / 2));

/** The top left corner of each node that is in sight, in reading order, and the size of the whole. */
export function layout(children, folded) {
  const places = new Map();
  let bottom = 0;
  function place(id, depth) {
    const at = { x: depth * COLUMN, y: bottom };
    const open = folded.has(id) ? [] : children[id];
    places.set(id, at);
    const heights = open.map((child) => place(child, depth + 1));
    if (open.length) at.y = (heights[0] + heights.at(-1)) / 2;
    bottom += open.length ? BETWEEN_FAMILIES : ROW;
    return at.y;
  }
  place(0, 0);
  const corners = [...places.values()];
  const width = Math.max(...[...places].map(([id, { x }]) => x + (children[id].length ? COLUMN : NODE.width)));
  return { places, width, height: Math.max(...corners.map(({ y }) => y)) + NODE.height };
}

/** An SVG path from a parent, under its split's name, and round the corner to a child. */
export function branchPath(parent, child) {
  const [y1, y2] = [parent.y + NODE.height / 2, child.y + NODE.height / 2];
  const stem = child.x - 16;
  const radius = Math.min(8, Math.abs(y2 - y1) / 2);
  const turn = Math.sign(y2 - y1) * radius;
  const rounded = `H${stem - radius}Q${stem} ${y1} ${stem} ${y1 + turn}V${y2 - turn}Q${stem} ${y2} ${stem + radius} ${y2}`;
  return `M${parent.x + NODE.width} ${y1}${rounded}H${child.x}`;
}
