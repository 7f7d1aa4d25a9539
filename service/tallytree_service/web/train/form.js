// The form that starts a training.

import { get, post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { plural } from "../lib/format.js";
import { toMap } from "../lib/json.js";
import { go, jsonParam, remember } from "../lib/route.js";
import { chips } from "../explore/chips.js";
import { columnOptions, field, select } from "../ui/controls.js";
import { failure } from "../ui/feedback.js";
import { heading } from "../ui/header.js";
import { icon } from "../ui/icons.js";
import { Predictors, scalePicker } from "./predictors.js";
import { settingFields } from "./settings.js";

export async function trainView(params, signal) {
  const info = await get(["datasets", params.get("dataset")], signal);
  return { title: "Train", dataset: info.name, content: new TrainingForm(info, jsonParam(params, "settings")).element };
}

class TrainingForm {
  #info;
  #given;
  #where;
  #predictors;
  #scale = h("div");
  #filter = h("div.row");
  #outcome = h("div.contents");
  #submit = h("button.primary.large", icon("tree"), "Grow the tree");

  /** Settings in `given` that the form has no field for, such as costs, are passed on as they are. */
  constructor(info, given) {
    [this.#info, this.#given, this.#where] = [info, given, toMap(given.where)];
    this.#predictors = new Predictors(info.columns, given);
    const onchange = ({ target }) => this.#chooseTarget(target.value);
    const target = select(columnOptions(info.columns, "Choose a column"), given.target, {
      name: "target",
      required: true,
      onchange,
    });
    const choices = h(
      "section.card.stack",
      h("div.fields.target", field("Target", target, "The column to explain"), this.#scale),
      settingFields(info.columns, given),
      this.#outcome,
      this.#submit,
    );
    const top = heading(
      "Train a tree",
      `Find the groups among ${plural(info.rows, "row")} that differ most in your target.`,
    );
    const listeners = { onchange: () => this.#reserve(), onsubmit: (event) => this.#start(event) };
    this.element = h(
      "form.page.narrow",
      listeners,
      top,
      this.#filter,
      h("div.training-form", choices, this.#predictors.element),
    );
    this.#chooseTarget(target.value);
    this.#drawFilter();
    this.#reserve();
  }

  #chooseTarget(name) {
    const column = this.#info.columns.find((each) => each.name === name);
    // Costs and scores belong to the classes of one target.
    if (name !== this.#given.target) Object.assign(this.#given, { target: name, costs: undefined, scores: undefined });
    fill(
      this.#scale,
      field(
        "Scale",
        column ? scalePicker(column, this.#predictors.types) : select([["", "Automatic"]], "", { disabled: true }),
      ),
    );
  }

  #reserve() {
    this.#predictors.reserve([this.#given.target, this.#given.frequency, this.#given.influence]);
  }

  #drawFilter() {
    const remove = (name) => {
      this.#where.delete(name);
      this.#drawFilter();
    };
    this.#filter.hidden = !this.#where.size;
    fill(this.#filter, h("span.muted", "Only the rows where"), chips(this.#where, remove));
  }

  async #start(event) {
    event.preventDefault();
    const settings = {
      ...this.#given,
      ...this.#predictors.settings,
      types: this.#predictors.types,
      where: this.#where,
    };
    remember({ settings });
    this.#submit.disabled = true;
    try {
      if (this.#predictors.isEmpty) throw new Error("Tick at least one predictor.");
      const { id } = await post(["trainings"], { ...settings, dataset: this.#info.name });
      go("training", { id });
    } catch (error) {
      this.#refused(error);
    }
    this.#submit.disabled = false;
  }

  #refused(error) {
    const control = this.element.elements.namedItem(error.members?.field);
    fill(this.#outcome, failure(error));
    control?.closest("details")?.toggleAttribute("open", true);
    control?.focus();
  }
}
