// A dataset's columns, their types, and what was decided while reading it.

import { call, get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { count, percent, plural } from "../lib/format.js";
import { href } from "../lib/route.js";
import { matches, searchBox, select } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import { prose, toast } from "../ui/feedback.js";
import { settlingField } from "../ui/files.js";
import { heading } from "../ui/header.js";
import { icon } from "../ui/icons.js";
import { numeric, redraw, table } from "../ui/table.js";

const TYPES = new Map([
  ["text", "Text"],
  ["integer", "Whole number"],
  ["number", "Number"],
  ["boolean", "True or false"],
  ["date", "Date"],
  ["datetime", "Date and time"],
]);
const DOUBT = "Check: ";
const NOTES_SHOWN_OPEN = 6;

export const typeName = (column) => TYPES.get(column.type);

export async function columnsView(params, signal) {
  const info = await get(["datasets", params.get("dataset")], signal);
  const dataset = info.name;
  const [notes, list] = [h("div.contents"), h("div.card.flush")];
  const drawNotes = () => fill(notes, info.notes.length > 0 && notesCard(info.notes));

  async function retype(column, type, settled = {}) {
    const json = { types: new Map([[column.name, type]]), ...settled };
    let answer;
    try {
      answer = await call("PATCH", ["datasets", dataset], { json });
    } catch (error) {
      const field = settlingField(error);
      if (!field) throw error;
      const form = await ask("Which is meant?", [h("p.muted", prose(error.message)), field], "Read it so");
      return form && retype(column, type, Object.fromEntries(form));
    }
    Object.assign(
      column,
      answer.columns.find(({ name }) => name === column.name),
    );
    info.notes = answer.notes;
    drawNotes();
    toast(`${column.name} is now read as ${TYPES.get(type).toLowerCase()}.`);
  }

  function drawList(search) {
    const found = info.columns.filter((column) => matches(column, search));
    fill(list, found.length ? columnTable(info, found, retype) : h("p.nothing", "No column has such a name."));
  }

  drawNotes();
  drawList("");
  const finder = searchBox("Find a column", drawList);
  const top = heading(
    dataset,
    `${plural(info.rows, "row")} · ${plural(info.columns.length, "column")}`,
    h("a.button", { href: href("explore", { dataset }) }, "Explore the data"),
    h("a.button.primary", { href: href("train", { dataset }) }, "Train a tree", icon("arrow")),
  );
  const content = h(
    "div.page.narrow",
    top,
    notes,
    h("section.stack", h("div.row", h("h2.grow", "Columns"), finder), list),
  );
  return { title: "Columns", dataset, content };
}

function notesCard(notes) {
  const { doubts = [], routine = [] } = Object.groupBy(notes, (note) =>
    note.startsWith(DOUBT) ? "doubts" : "routine",
  );
  const doubt = (note) => h("li.doubt", h("span.badge", "Check"), prose(note.slice(DOUBT.length)));
  return h(
    "details.card",
    { open: doubts.length > 0 || notes.length <= NOTES_SHOWN_OPEN },
    h("summary", `${plural(notes.length, "note")} on how the file was read`),
    h(
      "ul.notes",
      doubts.map(doubt),
      routine.map((note) => h("li", prose(note))),
    ),
  );
}

function columnTable(info, rows, retype) {
  const type = (column) =>
    select([...TYPES], column.type, {
      "aria-label": `Type of ${column.name}`,
      "data-key": column.name,
      disabled: info.sites.length > 0,
      onchange: ({ target }) =>
        retype(column, target.value).finally(() => redraw(target.closest("tr"), columns, column)),
    });
  const missing = (n) => (n ? [count(n), h("span.muted.aside", percent(n / info.rows))] : h("span.muted", "none"));
  const predict = ({ name }) =>
    h("a", { href: href("train", { dataset: info.name, settings: { target: name } }) }, "Predict this");
  const columns = [
    {
      title: "Name",
      cell: ({ name, description }) => [h("span.name", name), h("p.muted.small", description)],
      sort: ({ name }) => name,
    },
    { title: "Type", cell: type, sort: typeName },
    numeric("Values", ({ distinct }) => distinct, count),
    numeric("Missing", ({ missing }) => missing, missing),
    { title: h("span.unseen", "Train"), numeric: true, cell: predict },
  ];
  return table("Columns", columns, rows);
}
