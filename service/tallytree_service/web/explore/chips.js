// A filter as a row of chips.

import { h } from "../lib/dom.js";
import { iconButton } from "../ui/icons.js";
import { conditionText } from "./filter.js";

export function chips(where, onremove) {
  return [...where].map(([name, condition]) => {
    const text = h("span.clip", h("strong", name), ` ${conditionText(condition)}`);
    return h(
      "span.chip",
      { title: text.textContent },
      text,
      iconButton("close", `Remove the filter on ${name}`, () => onremove(name)),
    );
  });
}
