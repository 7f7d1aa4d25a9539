// The list from which predictors are ticked, each with its scale.

import { h } from "../lib/dom.js";
import { plural } from "../lib/format.js";
import { toMap } from "../lib/json.js";
import { typeName } from "../data/columns.js";
import { isQuantity } from "../explore/bars.js";
import { matches, searchBox, select } from "../ui/controls.js";

export function scalePicker(column, types, label) {
  const scales = [
    ["", "Automatic"],
    ["nominal", "Nominal"],
    ["ordinal", "Ordinal"],
    isQuantity(column) && ["continuous", "Continuous"],
  ];
  const onchange = ({ target }) => (target.value ? types.set(column.name, target.value) : types.delete(column.name));
  return select(scales.filter(Boolean), types.get(column.name), { "aria-label": label, onchange });
}

export class Predictors {
  #rows;
  #tally = h("p.muted", { role: "status" });
  #reserved = new Set();
  /** The user's own list, in tie-breaking order; or null while the service picks among all that are not unticked. */
  #listed;

  constructor(columns, settings) {
    this.types = toMap(settings.types);
    this.#listed = settings.predictors ?? null;
    const ticked = (name) => this.#listed?.includes(name) ?? !settings.exclude?.includes(name);
    this.#rows = columns.map((column) => this.#row(column, ticked(column.name)));
    const onsearch = (text) => this.#rows.forEach((row) => (row.element.hidden = !matches(row, text)));
    const top = h(
      "header.row",
      h("div.grow", h("h2", "Predictors"), this.#tally),
      h("button.quiet", { type: "button", onclick: () => this.#tickShown(true) }, "All"),
      h("button.quiet", { type: "button", onclick: () => this.#tickShown(false) }, "None"),
      searchBox("Find a column", onsearch),
    );
    const list = h(
      "ul",
      { onchange: () => this.#count() },
      this.#rows.map(({ element }) => element),
    );
    this.element = h("section.card.flush.predictors", top, list);
  }

  /** Takes the target and the weights out of the list. */
  reserve(names) {
    this.#reserved = new Set(names);
    for (const { name, element } of this.#rows) element.classList.toggle("reserved", this.#reserved.has(name));
    this.#count();
  }

  get settings() {
    const ticked = this.#names(true);
    if (!this.#listed) return { predictors: null, exclude: this.#names(false) };
    return {
      predictors: [...new Set([...this.#listed.filter((name) => ticked.includes(name)), ...ticked])],
      exclude: [],
    };
  }

  get isEmpty() {
    return !this.#names(true).length;
  }

  #names(ticked) {
    return this.#rows
      .filter(({ name, box }) => box.checked === ticked && !this.#reserved.has(name))
      .map(({ name }) => name);
  }

  #row(column, checked) {
    const { name, description, distinct } = column;
    const box = h("input", { type: "checkbox", checked });
    const about = h("span.muted.small", `${typeName(column)} · ${plural(distinct, "value")}`);
    const element = h(
      "li",
      h("label.check.grow", box, h("span.clip", { title: description }, name, h("span.muted", description))),
      about,
    );
    // Hundreds of menus are slow to build, so each waits until its line comes into sight.
    element.addEventListener("contentvisibilityautostatechange", ({ skipped }) => {
      if (!skipped && !about.nextSibling) about.after(scalePicker(column, this.types, `Scale of ${name}`));
    });
    return { name, description, box, element };
  }

  #tickShown(checked) {
    for (const { box, element } of this.#rows) if (!element.hidden) box.checked = checked;
    if (this.#rows.every(({ box }) => box.checked === checked)) this.#listed = checked ? null : [];
    this.#count();
  }

  #count() {
    const automatic = this.#listed ? "" : " Identifiers and constants are skipped.";
    this.#tally.textContent = `${this.#names(true).length} ticked.${automatic}`;
  }
}
