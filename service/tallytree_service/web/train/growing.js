// A training under way: its tree level by level, until it ends or waits for the user.

import { events, get, post } from "../lib/api.js";
import { fill, h, refill } from "../lib/dom.js";
import { href, redirect } from "../lib/route.js";
import { Diagram } from "../tree/diagram.js";
import { legend } from "../tree/legend.js";
import { outcomeOf } from "../tree/outcome.js";
import { empty, failedPage, latest, spinner } from "../ui/feedback.js";
import { heading } from "../ui/header.js";
import { Steering } from "./steering.js";

export async function trainingView(params, signal) {
  const training = await get(["trainings", params.get("id")], signal);
  const { target, dataset } = training.request;
  return { title: `Growing a tree for ${target}`, dataset, content: new Growing(training, signal).element };
}

class Growing {
  #path;
  #signal;
  #diagram;
  #showLevel;
  #steering = null;
  #step = -1;
  #focus = null;
  #legend = h("div");
  #side = h("aside.side.wide", { "aria-label": "Training" });
  #title = h("span");
  #stage = h("p.muted.sentence", { role: "status" });
  #bar = h("progress", { "aria-label": "Progress of this stage" });
  #progress = [h("h2.row", spinner(), this.#title), this.#stage, this.#bar];

  constructor({ id, request }, signal) {
    [this.#path, this.#signal] = [["trainings", id], signal];
    this.#diagram = new Diagram(this.#legend, (node) => this.#steering?.show(node), signal);
    this.#showLevel = latest(signal, (...rest) => this.#loadLevel(...rest));
    const cancel = h("button", { onclick: () => post([...this.#path, "cancel"]) }, "Cancel training");
    const top = heading(
      `Growing a tree for ${request.target}`,
      request.step ? "Step by step" : "Level by level",
      cancel,
    );
    this.element = h("div.workspace", h("div.masthead.plain", top), h("div.stage", this.#diagram.element, this.#side));
    this.#follow().catch((error) => fill(this.element, failedPage(error).content));
  }

  async #follow() {
    for await (const training of events([...this.#path, "events"], this.#signal)) {
      if (training.status === "succeeded") return redirect("tree", { id: training.id });
      if (["failed", "canceled"].includes(training.status)) return fill(this.element, ended(training));
      this.#update(training);
    }
    throw new Error("The service stopped answering. The training goes on when it is back.");
  }

  #update({ status, progress, reason, request }) {
    if (status !== "waiting") {
      const level = `Level ${Math.min(progress.depth + 1, request.max_depth)} of at most ${request.max_depth}`;
      this.#title.textContent = status === "queued" ? "Queued" : level;
      this.#stage.textContent = reason ?? progress.stage;
      Object.assign(this.#bar, { max: progress.total || 1, value: progress.done });
    }
    // Only a step forward is drawn: the trees of a cross-validation count their levels from the root again.
    const step = 2 * progress.depth + (status === "waiting");
    if (step <= this.#step) return;
    this.#step = step;
    this.#steering = null;
    fill(this.#side, this.#progress);
    if (status === "waiting") this.#showLevel(progress.depth, request);
    // A level is missing here only if a fold's tree is deeper than the tree itself, and then nothing is to be drawn.
    else if (progress.depth) this.#showLevel(progress.depth - 1).catch(() => {});
  }

  /** With `settings`, the user steers this level. */
  async #loadLevel(signal, depth, settings) {
    const level = await get([...this.#path, "levels", depth], signal);
    const first = (settings && level.nodes[0]?.node) || 0;
    this.#draw(level, first);
    if (!settings) return;
    const merge = (choose) => post([...this.#path, "levels", depth, "merge"], { choose });
    this.#steering = new Steering(level, settings, (node) => this.#diagram.select(node), merge);
    this.#steering.show(first);
    fill(this.#side, this.#steering.content);
  }

  #draw(level, selected) {
    const outcome = outcomeOf(level.target, level.tree, this.#focus);
    const onfocus = (focus) => {
      this.#focus = focus;
      this.#draw(level);
    };
    refill(this.#legend, legend(outcome, onfocus));
    this.#diagram.show(level.tree, outcome, selected);
  }
}

function ended({ status, error, request: { dataset, ...settings } }) {
  const back = h("a.button.primary", { href: href("train", { dataset, settings }) }, "Back to the settings");
  if (status === "canceled") return empty("close", "The training was canceled", "No tree was kept.", back);
  return empty("warning", "The training failed", error.detail, back);
}
