// Taking a file from the user, and asking how to read it when the service cannot tell.

import { fill, h } from "../lib/dom.js";
import { field, select } from "./controls.js";
import { failure, spinner } from "./feedback.js";
import { icon } from "./icons.js";

const FORMATS = "CSV, Excel, SPSS, Parquet, Arrow or JSON Lines";
const choice =
  (...options) =>
  (attributes) =>
    select([["", "Detect"], ...options], attributes.value, attributes);
const text = (extra) => (attributes) => h("input", { placeholder: "Detect", ...extra, ...attributes });

const READ_OPTIONS = [
  ["date_order", "Dates", choice(["dmy", "Day first: 31/12/2020"], ["mdy", "Month first: 12/31/2020"])],
  ["decimal", "Decimal mark", choice([".", "Point: 1,234.5"], [",", "Comma: 1.234,5"])],
  ["delimiter", "Between cells", choice([",", "Comma"], [";", "Semicolon"], ["\t", "Tab"], ["|", "Bar"])],
  ["header_row", "Line of the column names", text({ type: "number", min: 0 })],
  ["encoding", "Text encoding", text()],
  ["sheet", "Sheet", text()],
  ["labelled_as", "Labelled columns hold", choice(["codes", "Codes"], ["labels", "Labels"])],
  ["missing", "Values that mean missing", text({ placeholder: "unknown, n/a" })],
];

const optionField = ([name, label, control], value, required) => field(label, control({ name, value, required }));

function readOptions(form) {
  const options = Object.fromEntries(new FormData(form));
  return { ...options, missing: options.missing?.split(",").map((each) => each.trim()) };
}

/** A drop zone. `send(file, readOptions)` does the work; if it is refused, the zone offers what would settle it. */
export function fileDrop(title, send) {
  const outcome = h("div.stack");
  const fields = READ_OPTIONS.map((option) => optionField(option));
  const options = h("form.fields", { onsubmit: (event) => event.preventDefault() }, fields);

  async function take(file, settled = {}) {
    if (!file || zone.inert) return;
    fill(outcome, h("p.row", { role: "status" }, spinner(), `Reading ${file.name}…`));
    zone.inert = true;
    try {
      await send(file, { ...readOptions(options), ...settled });
      fill(outcome);
    } catch (error) {
      fill(
        outcome,
        failure(error),
        remedy(error, (more) => take(file, { ...settled, ...more })),
      );
      outcome.querySelector("select, input, button")?.focus();
    }
    zone.inert = false;
  }

  const onchange = () => {
    take(input.files[0]);
    input.value = "";
  };
  const input = h("input.unseen", { type: "file", onchange });
  const hover = (on) => () => zone.classList.toggle("hovered", on);
  const zone = h(
    "label.drop",
    { ondragover: hover(true), ondragleave: hover(false), ondrop: hover(false) },
    input,
    h("span.emblem", icon("upload")),
    h("strong", title),
    h("span.muted", FORMATS),
  );
  zone.addEventListener("drop", (event) => take(event.dataTransfer.files[0]));
  return h("div.stack", zone, outcome, h("details", h("summary", "Reading options"), options));
}

/** The field of the option that a refusal names, if it names one. */
export function settlingField(error) {
  const option = READ_OPTIONS.find(([name]) => name === error.members?.option);
  return option && optionField(option, "", true);
}

function remedy(error, retry) {
  const onsubmit = (event) => {
    event.preventDefault();
    retry(Object.fromEntries(new FormData(event.target)));
  };
  return h("form.row.remedy", { onsubmit }, settlingField(error), h("button", "Read it again"));
}
