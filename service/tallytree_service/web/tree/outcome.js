// How a tree shows its target: the share of one class in focus, or the mean.

import { extent, h } from "../lib/dom.js";
import { number, percent, valueText } from "../lib/format.js";

const COLOURS = 7;

/** Without a valid `focus`, the rarer of two classes is in focus, or the commonest of more. */
export function outcomeOf(target, nodes, focus) {
  return target.categories ? new ClassShare(target, nodes[0], focus) : new Mean(target, nodes);
}

class ClassShare {
  format = percent;

  constructor(target, { counts }, focus) {
    this.classes = target.categories.map(valueText);
    const usual = counts.lastIndexOf((counts.length === 2 ? Math.min : Math.max)(...counts));
    this.focus = Object.hasOwn(counts, focus) ? Number(focus) : usual;
    this.title = `${target.name} = ${this.classes[this.focus]}`;
    this.measure = `Share of ${this.classes[this.focus]}`;
  }

  value = (node) => node.counts[this.focus] / node.n || 0;
  interval = (node) => node.intervals?.[this.focus];

  colour(place) {
    if (this.classes.length > 2 && this.classes.length <= COLOURS) return `var(--class-${place})`;
    return place === this.focus ? "var(--class-0)" : "var(--class-rest)";
  }

  /** The class in focus comes first, so its share can be compared from node to node without telling colours apart. */
  bar(node) {
    const others =
      this.classes.length <= COLOURS ? [...this.classes.keys()].filter((place) => place !== this.focus) : [];
    const part = (place) =>
      h("span", { style: { width: extent(node.counts[place] / node.n), background: this.colour(place) } });
    return h("span.meter", [this.focus, ...others].filter((place) => node.counts[place]).map(part));
  }
}

class Mean {
  format = number;
  classes = null;
  focus = 0;
  measure = "Mean";

  constructor(target, nodes) {
    const means = nodes.map(this.value);
    this.title = `mean ${target.name}`;
    this.low = Math.min(0, ...means);
    this.high = Math.max(0, ...means);
  }

  value = (node) => node.mean;
  interval = (node) => node.intervals?.[0];

  /** A bar from zero, which lies inside the track if some means are negative. */
  bar({ mean }) {
    const span = this.high - this.low;
    const style = {
      width: extent(Math.abs(mean) / span),
      "margin-left": extent((Math.min(mean, 0) - this.low) / span),
    };
    return h("span.meter", h("span", { style }));
  }
}
