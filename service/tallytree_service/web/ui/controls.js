// Form controls and keyboard behaviour that several views share.

import { h } from "../lib/dom.js";

const STEPS = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1, Home: -Infinity, End: Infinity };

export function field(label, control, hint) {
  return h("div.field", h("label", h("span", label), control), hint && h("small", hint));
}

export function checkbox(label, attributes, hint) {
  return h(
    "div.field",
    h("label.check", h("input", { type: "checkbox", ...attributes }), label),
    hint && h("small", hint),
  );
}

/** `options` are [value, text] pairs. */
export function select(options, chosen, attributes = {}) {
  const option = ([value, text]) => h("option", { value, selected: String(value) === String(chosen ?? "") }, text);
  return h("select", attributes, options.map(option));
}

export const columnOptions = (columns, none) => [
  ["", none],
  ...columns.map(({ name, description }) => [name, description ? `${name} · ${description}` : name]),
];

export function searchBox(label, onsearch, value) {
  const oninput = (event) => onsearch(event.target.value);
  return h("input.search", { type: "search", placeholder: label, "aria-label": label, value, oninput });
}

export function matches({ name, description }, search) {
  return `${name} ${description ?? ""}`.toLowerCase().includes(search.trim().toLowerCase());
}

/** Makes the buttons in `group` one stop for Tab, with the arrow keys moving among them; `width` to a grid's row. */
export function roving(group, width = 1) {
  const buttons = [...group.querySelectorAll("button")];
  const enter = (entry) => buttons.forEach((button) => (button.tabIndex = button === entry ? 0 : -1));
  enter(group.querySelector("[aria-pressed=true], [aria-selected=true]") ?? buttons[0]);
  group.addEventListener("focusin", (event) => enter(event.target));
  group.addEventListener("keydown", (event) => {
    if (!(event.key in STEPS) || event.altKey || event.metaKey) return;
    event.preventDefault();
    const step = STEPS[event.key] * (["ArrowUp", "ArrowDown"].includes(event.key) ? width : 1);
    buttons[Math.max(0, Math.min(buttons.length - 1, buttons.indexOf(event.target) + step))]?.focus();
  });
  return group;
}

/** One of a few `options`, as [value, text] pairs, shown side by side. */
export function tabs(label, options, chosen, onchoose) {
  const buttons = options.map(([value, text]) => {
    const onclick = (event) => {
      for (const button of buttons) button.ariaSelected = button === event.currentTarget;
      onchoose(value);
    };
    return h("button", { type: "button", role: "tab", "aria-selected": value === chosen, onclick }, text);
  });
  return roving(h("div.tabs", { role: "tablist", "aria-label": label }, buttons));
}
