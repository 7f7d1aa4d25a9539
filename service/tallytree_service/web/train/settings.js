// The training's settings as form fields. A field left empty is not sent, so the service's default holds.

import { h } from "../lib/dom.js";
import { stringify } from "../lib/json.js";
import { isQuantity } from "../explore/bars.js";
import { checkbox, columnOptions, field, select } from "../ui/controls.js";

const VALIDATIONS = [
  ["", "None"],
  ['{"holdout":0.3}', "Hold out 30% of the rows"],
  ['{"holdout":0.5}', "Hold out half of the rows"],
  ['{"folds":5}', "Cross-validate, 5 folds"],
  ['{"folds":10}', "Cross-validate, 10 folds"],
];
const METHODS = [
  ["chaid", "CHAID"],
  ["exhaustive", "Exhaustive CHAID"],
];
const STATISTICS = [
  ["", "Automatic"],
  ["pearson", "Pearson"],
  ["likelihood_ratio", "Likelihood ratio"],
];

/** The fields, starting from `given`. They write each change into it. */
export function settingFields(columns, given) {
  const bound = (name, read) => ({ name, onchange: ({ target }) => (given[name] = read(target)) });
  const choice = (name, options) =>
    select(
      options,
      given[name],
      bound(name, ({ value }) => value || undefined),
    );
  // A size may be a share, such as "2%"; and the service words the complaint about anything else.
  const amount = ({ value }) =>
    value.trim() ? (Number.isFinite(Number(value)) ? Number(value) : value.trim()) : undefined;
  const figure = (name, placeholder) => h("input", { placeholder, value: given[name], ...bound(name, amount) });
  const flag = (name, usual) => ({ checked: given[name] ?? usual, ...bound(name, ({ checked }) => checked) });
  const weights = columnOptions(columns.filter(isQuantity), "None");
  const main = [
    field("Weight", choice("frequency", weights), "A survey's weight, or a count of cases"),
    field(
      "Validation",
      validationPicker(
        given.validation,
        bound("validation", ({ value }) => JSON.parse(value || "null")),
      ),
    ),
    h(
      "div.fields.three",
      field("Levels", figure("max_depth", 3)),
      field("Smallest parent", figure("min_parent", 100)),
      field("Smallest child", figure("min_child", 50)),
    ),
    checkbox("Step by step", flag("step", false), "Stop at each level, and choose the splits yourself"),
  ];
  const more = [
    field("Method", choice("method", METHODS)),
    field("Chi-square test", choice("statistic", STATISTICS)),
    field("Alpha to split", figure("alpha_split", 0.05)),
    field("Alpha to merge", figure("alpha_merge", 0.05)),
    field("Bins for numbers", figure("bins", 10)),
    field("First split", choice("force_first", columnOptions(columns, "The best"))),
    field("Case weight (SPSS)", choice("influence", weights)),
    h(
      "div.stack.whole",
      checkbox("Bonferroni adjustment", flag("bonferroni", true)),
      checkbox("Split merged categories again", flag("resplit", false)),
      checkbox("Round the weights", flag("round_frequency", false)),
    ),
  ];
  return [main, h("details", h("summary", "More settings"), h("div.fields.two", more))];
}

function validationPicker(validation, attributes) {
  const { holdout, folds, seed } = validation ?? {};
  const chosen = validation
    ? stringify({ holdout: holdout ?? undefined, folds: folds ?? undefined, seed: seed || undefined })
    : "";
  const offered = VALIDATIONS.some(([value]) => value === chosen);
  return select(offered ? VALIDATIONS : [...VALIDATIONS, [chosen, "As before"]], chosen, attributes);
}
