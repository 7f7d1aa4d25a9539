// Taking a tree away: every export, and a file scored by it.

import { download } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { select } from "../ui/controls.js";
import { toast } from "../ui/feedback.js";
import { fileDrop } from "../ui/files.js";
import { icon } from "../ui/icons.js";

const EXPORTS = [
  ["svg", "svg", "Picture", "The whole tree as SVG, for slides and reports"],
  ["segments", "csv", "Segment table", "A line for each segment, for a spreadsheet"],
  ["rules", "rules.txt", "Rules", "Each segment in plain language"],
  ["text", "txt", "Text", "The tree as an indented outline"],
  ["sql", "sql", "SQL", "One SELECT that adds each row's node and prediction"],
  ["python", "py", "Python", "A function that needs no library"],
  ["pmml", "pmml", "PMML", "For scoring engines"],
  ["json", "json", "JSON", "Loads and scores in tallytree, with no service"],
  ["dot", "dot", "DOT", "For Graphviz"],
];
const DIALECTS = Object.entries({
  postgres: "PostgreSQL",
  sqlite: "SQLite",
  duckdb: "DuckDB",
  mysql: "MySQL",
  bigquery: "BigQuery",
  snowflake: "Snowflake",
});

export function saveExport(tree, format, dialect) {
  const [, suffix] = EXPORTS.find(([each]) => each === format);
  return download(`${tree.dataset}-tree.${suffix}`, "GET", ["trees", tree.id, "export"], {
    query: { format, dialect },
  });
}

export function exportsPanel({ tree }) {
  const line = ([format, , title, about]) => {
    const dialect = format === "sql" ? select(DIALECTS, "postgres", { "aria-label": "SQL dialect" }) : null;
    const onclick = () => saveExport(tree, format, dialect?.value);
    const button = h("button", { "aria-label": `Download ${title}`, onclick }, icon("download"), "Download");
    return h("li", h("div.grow", h("strong", title), h("p.muted.small", about)), dialect, button);
  };
  const scoring = h(
    "section.card.stack",
    h(
      "div",
      h("h2", "Score a file"),
      h("p.muted", "You get it back as CSV, with each row's segment and prediction added."),
    ),
    fileDrop("Drop a file to score, or choose one", (file, options) => score(tree, file, options)),
  );
  return h("div.pair", h("ul.card.flush.exports", EXPORTS.map(line)), scoring);
}

async function score(tree, file, options) {
  const name = `${file.name.replace(/\.[^.]*$/, "")}-scored.csv`;
  await download(name, "POST", ["trees", tree.id, "predict"], { file, query: { ...options, format: "csv" } });
  toast(`Saved ${name}.`);
}
