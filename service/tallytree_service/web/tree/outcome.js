// How a tree shows its target: the share of one class in focus, or the mean.

import { extent, h } from "../lib/dom.js";
import { inUnitsOf, percent, valueText } from "../lib/format.js";

const COLOURS = 7;

/** `focus` is the place of a class among the target's categories, if the reader chose one. */
export function outcomeOf(target, nodes, focus) {
  return target.categories ? new ClassShare(target, nodes[0], focus) : new Mean(target, nodes);
}

/** Of two classes, the one that says yes, or else the rarer; of more, the commonest. */
function classOfInterest(classes, counts) {
  if (classes.length !== 2) return counts.indexOf(Math.max(...counts));
  const yes = classes.findIndex((name) => /^(yes|true)$/i.test(name));
  if (yes >= 0) return yes;
  return classes.join() === "0,1" ? 1 : counts.lastIndexOf(Math.min(...counts));
}

class ClassShare {
  format = percent;

  constructor(target, { counts }, focus) {
    this.classes = target.categories.map(valueText);

    this.focus = Object.hasOwn(counts, focus) ? Number(focus) : classOfInterest(this.classes, counts);
    // The other classes get colours of their own if there are several, and few enough to tell apart.
    const coloured = counts.length > 2 && counts.length <= COLOURS;
    this.others = coloured ? [...counts.keys()].filter((place) => place !== this.focus) : [];
    this.title = `${target.name} = ${this.classes[this.focus]}`;
    this.measure = `Share of ${this.classes[this.focus]}`;
  }

  value = (node) => node.counts[this.focus] / node.n || 0;
  interval = (node) => node.intervals?.[this.focus];

  colour(place) {
    if (this.others.length) return `var(--class-${place})`;
    return place === this.focus ? "var(--class-0)" : "var(--class-rest)";
  }

  /** The class in focus comes first, so its share can be compared from node to node without telling colours apart. */
  bar(node) {
    const part = (place) =>
      h("span", { style: { width: extent(node.counts[place] / node.n), background: this.colour(place) } });
    return h("span.meter", [this.focus, ...this.others].filter((place) => node.counts[place]).map(part));
  }
}

class Mean {
  classes = null;
  focus = 0;
  measure = "Mean";

  constructor(target, nodes) {
    const means = nodes.map(this.value);
    this.format = inUnitsOf(nodes[0].std_dev);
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
