// The first view: drop a file, or go on with a dataset or a tree.

import { call, get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { go, href, refresh } from "../lib/route.js";
import { field } from "../ui/controls.js";
import { ask, confirmDelete } from "../ui/dialog.js";
import { fileDrop } from "../ui/files.js";
import { iconButton } from "../ui/icons.js";
import { numeric, table } from "../ui/table.js";
import { treeLists } from "./trees.js";

const STEPS = [
  ["Drop a table", "Its columns and their types are read for you."],
  ["Explore it", "Click any bar, and every other column is counted again."],
  ["Grow a tree", "See which groups of rows differ, and by how much."],
];

export async function homeView(_, signal) {
  const [{ datasets }, trees] = await Promise.all([get(["datasets"], signal), treeLists(null, signal)]);
  const step = ([title, text]) => h("li", h("strong", title), h("p.muted", text));
  const content = h(
    "div.page.narrow",
    h(
      "div.hero",
      h("h1", "Find the segments that matter"),
      h("p.muted", "Exact counts and CHAID trees, from any table."),
    ),
    fileDrop("Drop a file here, or choose one", (file, options) => upload(file, options, signal)),
    datasets.length ? h("section.stack", h("h2", "Datasets"), datasetTable(datasets)) : h("ol.steps", STEPS.map(step)),
    trees,
  );
  return { content };
}

function datasetTable(datasets) {
  const link = ({ name }) => h("a.name", { href: href("explore", { dataset: name }) }, name);
  const columns = [
    { title: "Name", cell: link, sort: ({ name }) => name },
    numeric("Rows", ({ rows }) => rows, count),
    numeric("Columns", ({ columns }) => columns.length, count),
    {
      title: h("span.unseen", "Delete"),
      numeric: true,
      cell: ({ name }) => iconButton("trash", `Delete ${name}`, () => remove(name)),
    },
  ];
  return h("div.card.flush", table("Datasets", columns, datasets));
}

async function remove(name) {
  if (!(await confirmDelete(`Delete ${name}?`, "Its rows are gone for good. Its trees stay."))) return;
  await call("DELETE", ["datasets", name]);
  refresh();
}

/** The nearest name that a dataset may have. */
function nameFor(file) {
  const stem = file.name
    .replace(/(\.\w+)?(\.gz)?$/i, "")
    .normalize("NFKD")
    .replace(/\p{M}/gu, "");
  return (
    stem
      .replace(/[^\w.-]+/g, "-")
      .replace(/^[.-]+|-+$/g, "")
      .slice(0, 120) || "table"
  );
}

async function upload(file, options, signal) {
  const taken = new Set((await get(["datasets"])).datasets.map(({ name }) => name));
  const wanted = nameFor(file);
  const name = taken.has(wanted) ? await askName(wanted, taken) : wanted;
  if (!name) return;
  await call("PUT", ["datasets", name], { file, query: { ...options, replace: name === wanted && taken.has(name) } });
  if (!signal.aborted) go("columns", { dataset: name });
}

async function askName(wanted, taken) {
  let copy = 2;
  while (taken.has(`${wanted}-${copy}`)) copy++;
  const input = h("input", { name: "name", value: `${wanted}-${copy}`, required: true });
  const body = field("Name for the new one", input, `Enter ${wanted} to replace the old one.`);
  return (await ask(`There is already a dataset called ${wanted}`, body, "Upload"))?.get("name");
}
