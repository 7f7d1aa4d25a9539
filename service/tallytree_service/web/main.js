// Shows the view that the address names.

import { columnsView } from "./data/columns.js";
import { homeView } from "./data/home.js";
import { treesView } from "./data/trees.js";
import { exploreView } from "./explore/view.js";
import { currentRoute, onNavigate } from "./lib/route.js";
import { trainView } from "./train/form.js";
import { trainingView } from "./train/growing.js";
import { treeView } from "./tree/view.js";
import { failedPage, loading, toast } from "./ui/feedback.js";
import { drawHeader } from "./ui/header.js";

// A view takes the address's parameters and a signal that fires when it is left. It gives {title, dataset, content}.
const VIEWS = new Map([
  ["", homeView],
  ["columns", columnsView],
  ["explore", exploreView],
  ["train", trainView],
  ["training", trainingView],
  ["trees", treesView],
  ["tree", treeView],
]);

const main = document.querySelector("main");
let visit = new AbortController();

async function show() {
  visit.abort();
  const { signal } = (visit = new AbortController());
  const { view, params } = currentRoute();
  main.replaceChildren(loading());
  const page = await (VIEWS.get(view) ?? homeView)(params, signal).catch(failedPage);
  if (signal.aborted) return;
  document.title = [page.title, page.dataset, "tallytree"].filter(Boolean).join(" · ");
  drawHeader(view, page.dataset);
  main.replaceChildren(page.content);
  main.scrollTo(0, 0);
  main.focus({ preventScroll: true });
}

// Whatever a click starts and cannot finish ends here, so no failure is silent.
addEventListener("unhandledrejection", (event) => {
  if (event.reason.name !== "AbortError") toast(event.reason.message, "failure");
  if (["AbortError", "Problem"].includes(event.reason.name)) event.preventDefault();
});
// A file dropped beside a drop zone would otherwise replace the page.
for (const type of ["dragover", "drop"]) addEventListener(type, (event) => event.preventDefault());

drawHeader("");
onNavigate(show);
show();
