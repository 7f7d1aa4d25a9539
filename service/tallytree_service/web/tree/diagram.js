// The picture of a tree, finished or growing, for pointer and keyboard.

import { extent, fill, h, svg } from "../lib/dom.js";
import { count, plural } from "../lib/format.js";
import { icon, iconButton } from "../ui/icons.js";
import { branchPath, childrenOf, foldedToFit, layout, NODE, rowsIn } from "./layout.js";
import { Viewport } from "./viewport.js";

const READABLE_SCALE = 0.72;
const ZOOM_STEP = 1.25;

/** How far a node stands above the root, from 0 to 1 at the highest. */
function heatOf(nodes, { value }) {
  const [usual, highest] = [value(nodes[0]), Math.max(...nodes.map(value))];
  return (node) => Math.max(0, (value(node) - usual) / (highest - usual));
}

export class Diagram {
  #onselect;
  #nodes = [];
  #children = [];
  #outcome;
  #heat;
  #items = new Map();
  #folded = null;
  #layout;
  #selected = 0;
  #branches = svg("path");
  #trail = svg("path.trail");
  #list = h("div", { role: "tree", "aria-label": "Tree", onkeydown: (event) => this.#key(event) });
  #viewport = new Viewport(h("div.world", svg("svg.branches", this.#branches, this.#trail), this.#list));

  /** `legend` stands above the picture. `onselect` gets a node's id. */
  constructor(legend, onselect, signal) {
    this.#onselect = onselect;
    const tools = h(
      "div.row.tools",
      h("button.quiet", { onclick: () => this.#refold(new Set()) }, "Expand all"),
      h("button.quiet", { onclick: () => this.#refold(foldedToFit(this.#nodes, 0)) }, "Collapse"),
      iconButton("minus", "Zoom out", () => this.#viewport.zoom(1 / ZOOM_STEP)),
      iconButton("plus", "Zoom in", () => this.#viewport.zoom(ZOOM_STEP)),
      iconButton("fit", "Fit to the window", () => this.#viewport.fit(this.#layout)),
    );
    this.element = h("div.diagram", h("div.row.above", h("div.grow", legend), tools), this.#viewport.element);
    // How much of a tree fits is known only once the window has a size.
    const observer = new ResizeObserver(() => this.#open());
    observer.observe(this.#viewport.element);
    signal.addEventListener("abort", () => observer.disconnect());
  }

  /** Draws these nodes. The same nodes as before keep their folds and their place. */
  show(nodes, outcome, selected = this.#selected) {
    if (nodes !== this.#nodes) this.#folded = null;
    [this.#nodes, this.#children, this.#outcome, this.#selected] = [nodes, childrenOf(nodes), outcome, selected];
    this.#heat = heatOf(nodes, outcome);
    this.#items.clear();
    if (this.#folded) this.#draw();
    else this.#open();
  }

  /** Selects a node and brings it into sight. */
  select(id) {
    this.#selected = id;
    this.#open();
    if (this.#folded) {
      this.#unfoldTo(id);
      if (this.#layout.places.has(id)) this.#mark();
      else this.#draw();
      this.#viewport.reveal({ ...this.#layout.places.get(id), ...NODE });
    }
    this.#onselect(id);
  }

  focus() {
    this.#mark(true);
  }

  #open() {
    const height = this.#viewport.element.clientHeight;
    if (this.#folded || !height || !this.#nodes.length) return;
    this.#folded = foldedToFit(this.#nodes, rowsIn(height / READABLE_SCALE) - 1);
    this.#unfoldTo(this.#selected);
    this.#draw();
    this.#viewport.fit(this.#layout, READABLE_SCALE);
    this.#viewport.reveal({ ...this.#layout.places.get(this.#selected), ...NODE });
  }

  #path(id) {
    return id === null ? [] : [...this.#path(this.#nodes[id].parent), id];
  }

  #unfoldTo(id) {
    for (const ancestor of this.#path(this.#nodes[id].parent)) this.#folded.delete(ancestor);
  }

  #refold(folded) {
    this.#folded = folded;
    this.#draw();
    this.select(this.#path(this.#selected).findLast((id) => this.#layout.places.has(id)));
    this.#viewport.fit(this.#layout);
  }

  #toggle(id) {
    if (!this.#children[id].length) return;
    const before = this.#layout.places.get(id);
    if (!this.#folded.delete(id)) this.#folded.add(id);
    this.#selected = id;
    this.#draw();
    this.#viewport.pan(0, before.y - this.#layout.places.get(id).y);
    const [first, last] = [0, -1].map((end) => this.#layout.places.get(this.#children[id].at(end)));
    if (first) this.#viewport.reveal({ ...first, width: NODE.width, height: last.y - first.y + NODE.height });
    this.select(id);
  }

  #draw() {
    const focused = this.#list.contains(document.activeElement);
    const { places } = (this.#layout = layout(this.#children, this.#folded));
    const placed = ([id, { x, y }]) => {
      if (!this.#items.has(id)) this.#items.set(id, this.#item(this.#nodes[id]));
      const item = this.#items.get(id);
      item.style.translate = `${x}px ${y}px`;
      if (this.#children[id].length) item.ariaExpanded = !this.#folded.has(id);
      return item;
    };
    fill(this.#list, [...places].map(placed));
    this.#branches.setAttribute("d", this.#pathsTo([...places.keys()]));
    this.#mark(focused);
  }

  #pathsTo(ids) {
    const { places } = this.#layout;
    const branch = (id) => (id && places.has(id) ? branchPath(places.get(this.#nodes[id].parent), places.get(id)) : "");
    return ids.map(branch).join("");
  }

  #mark(focused = this.#list.contains(document.activeElement)) {
    const chosen = this.#items.get(this.#selected);
    for (const item of [...this.#list.querySelectorAll("[aria-selected=true]"), chosen].filter(Boolean)) {
      item.ariaSelected = item === chosen;
      item.tabIndex = item === chosen ? 0 : -1;
    }
    this.#trail.setAttribute("d", this.#pathsTo(this.#path(this.#selected)));
    if (focused) chosen?.focus({ preventScroll: true });
  }

  #item(node) {
    const { id, label, split_predictor: predictor } = node;
    const figure = this.#outcome.format(this.#outcome.value(node));
    const name = id ? `${node.condition.predictor}: ${label}` : "All rows";
    const attributes = {
      role: "treeitem",
      tabindex: -1,
      "aria-level": node.depth + 1,
      "aria-selected": false,
      "aria-label": `${name}, ${plural(node.n, "row")}, ${this.#outcome.title}: ${figure}`,
      "data-node": id,
      style: { width: `${NODE.width}px`, height: `${NODE.height}px`, "--heat": extent(this.#heat(node)) },
      onclick: (event) => (event.target.closest(".fork") ? this.#toggle(id) : this.select(id)),
    };
    const fork = () =>
      h(
        "span.fork",
        { title: `Split by ${predictor}. Click to fold or unfold.` },
        h("span.clip", predictor),
        icon("plus"),
      );
    return h(
      "div.node",
      attributes,
      h("span.label.clip", { title: name }, id ? label : name),
      h("strong.figure", figure),
      this.#outcome.bar(node),
      h("span.figure.size", count(node.n)),
      this.#children[id].length > 0 && fork(),
    );
  }

  #key(event) {
    const id = this.#selected;
    const { depth, parent } = this.#nodes[id];
    const level = [...this.#layout.places.keys()].filter((other) => this.#nodes[other].depth === depth);
    const move = (to) => () => this.select(to ?? id);
    const action = {
      ArrowUp: move(level[level.indexOf(id) - 1]),
      ArrowDown: move(level[level.indexOf(id) + 1]),
      ArrowLeft: move(parent),
      ArrowRight: move(this.#children[id][0]),
      Home: move(0),
      End: move(level.at(-1)),
      Enter: () => this.#toggle(id),
      " ": () => this.#toggle(id),
      "+": () => this.#viewport.zoom(ZOOM_STEP),
      "=": () => this.#viewport.zoom(ZOOM_STEP),
      "-": () => this.#viewport.zoom(1 / ZOOM_STEP),
      0: () => this.#viewport.fit(this.#layout),
    }[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  }
}
