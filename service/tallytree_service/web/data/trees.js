// The lists of finished trees and of trainings under way.

import { call, get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, moment, number } from "../lib/format.js";
import { href, refresh } from "../lib/route.js";
import { confirmDelete } from "../ui/dialog.js";
import { empty } from "../ui/feedback.js";
import { heading } from "../ui/header.js";
import { iconButton } from "../ui/icons.js";
import { numeric, table } from "../ui/table.js";

const UNDER_WAY = { queued: "Queued", running: "Growing", waiting: "Waiting for you" };
const CREATED = { title: "Created", cell: ({ created }) => moment(created), sort: ({ created }) => created };

export async function treesView(params, signal) {
  const dataset = params.get("dataset");
  const lists = await treeLists(dataset, signal);
  const train = h("a.button.primary", { href: href("train", { dataset }) }, "Train a tree");
  const content = lists.length
    ? h("div.page.narrow", heading(dataset, "The trees grown on this dataset", train), lists)
    : empty("tree", "No trees yet", "A tree finds the groups of rows that differ most in a column you choose.", train);
  return { title: "Trees", dataset, content };
}

/** A section for each list that is not empty: those of one dataset or, given null, of all. */
export async function treeLists(only, signal) {
  const [{ trees }, { trainings }] = await Promise.all([get(["trees"], signal), get(["trainings"], signal)]);
  const wanted = ({ dataset }) => only === null || dataset === only;
  const underWay = trainings.filter(({ status }) => status in UNDER_WAY).map((each) => ({ ...each.request, ...each }));
  const status = { title: "Status", cell: (row) => h("span.badge", UNDER_WAY[row.status]) };
  const sizes = [numeric("Nodes", ({ nodes }) => nodes, count), numeric("Risk", ({ risk }) => risk, number)];
  const remover = { title: h("span.unseen", "Delete"), numeric: true, cell: deleteButton };
  return [
    section("Under way", "training", [CREATED, status], underWay.filter(wanted)),
    section("Trees", "tree", [CREATED, ...sizes, remover], trees.filter(wanted)),
  ].filter(Boolean);
}

function section(title, view, columns, rows) {
  const link = ({ id, target }) => h("a.name", { href: href(view, { id }) }, target);
  const first = [
    { title: "Target", cell: link, sort: ({ target }) => target },
    { title: "Dataset", cell: ({ dataset }) => dataset, sort: ({ dataset }) => dataset },
  ];
  return (
    rows.length > 0 &&
    h("section.stack", h("h2", title), h("div.card.flush", table(title, [...first, ...columns], rows)))
  );
}

function deleteButton({ id, target }) {
  return iconButton("trash", `Delete the tree of ${target}`, async () => {
    if (!(await confirmDelete(`Delete this tree of ${target}?`, "Links to it will stop working."))) return;
    await call("DELETE", ["trees", id]);
    refresh();
  });
}
