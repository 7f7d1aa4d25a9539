// How often the tree is wrong: on its training rows, and on rows that it has not seen.

import { extent, h } from "../lib/dom.js";
import { count, number, percent } from "../lib/format.js";
import { href } from "../lib/route.js";

const HOLDOUT = 0.3;

export function validationPanel({ tree, fit, outcome }) {
  const { validation, settings } = tree;
  const hasCosts = Object.keys(settings.costs).length > 0;
  const [meaning, format] = !outcome.classes
    ? ["Mean squared error", number]
    : hasCosts
      ? ["Mean cost", number]
      : ["Misclassified", percent];
  const side = (title, { risk, confusion }, extra) =>
    h(
      "section.card.stack",
      h("h2", title),
      h(
        "div",
        h("strong.big", format(risk.estimate)),
        h("p.muted", `${meaning}, with a standard error of ${format(risk.std_error)}`),
      ),
      confusion && confusionTable(confusion, outcome.classes),
      extra,
    );
  if (!validation) return h("div.pair.even", side("Training rows", fit), notValidated(tree));
  const unseen = validation.evaluation
    ? side(
        "Held-out rows",
        validation.evaluation,
        validation.evaluation.notes.map((note) => h("p.muted.small", note)),
      )
    : side("Cross-validation", validation, h("p.muted", `By fold: ${validation.fold_risks.map(format).join(", ")}`));
  return h("div.pair.even", side("Training rows", fit), unseen);
}

function notValidated({ dataset, settings }) {
  const again = href("train", { dataset, settings: { ...settings, validation: { holdout: HOLDOUT } } });
  return h(
    "section.card.stack",
    h("h2", "Not validated"),
    h(
      "p.muted",
      "A tree looks better on its own rows than on new ones. Keep some rows out of training to see how much.",
    ),
    h("div", h("a.button", { href: again }, `Train again, holding out ${100 * HOLDOUT}%`)),
  );
}

function confusionTable(confusion, classes) {
  // A tree predicts few of many classes, so the empty columns are left out.
  const predicted = [...classes.keys()].filter((place) => classes.length <= 4 || confusion.some((row) => row[place]));
  const line = (row, actual) => {
    const total = row.reduce((sum, n) => sum + n);
    const cell = (place) => h("td", h("span", { style: { "--heat": extent(row[place] / total) } }, count(row[place])));
    return h("tr", h("th", { scope: "row" }, h("span.clip", `Actual ${classes[actual]}`)), predicted.map(cell));
  };
  const heads = predicted.map((place) => h("th", { scope: "col" }, h("span.clip", `Predicted ${classes[place]}`)));
  return h(
    "div.scrolls",
    h(
      "table.heat",
      { "aria-label": "Confusion" },
      h("thead", h("tr", h("td"), heads)),
      h("tbody", confusion.map(line)),
    ),
  );
}
