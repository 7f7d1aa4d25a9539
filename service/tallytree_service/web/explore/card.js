// One column's card. It is counted only while it is in sight, which keeps a table of 500 columns quick.

import { fill, h, refill } from "../lib/dom.js";
import { plural } from "../lib/format.js";
import { stringify } from "../lib/json.js";
import { searchBox } from "../ui/controls.js";
import { latest, loadInto } from "../ui/feedback.js";
import { iconButton } from "../ui/icons.js";
import { fetchBars, isCut, isGrouped, isQuantity, recounted, searchBars } from "./bars.js";
import { barList, histogram } from "./charts.js";
import { overlaps, ranged, takes, toggled, without } from "./filter.js";

const RANGES = 24;
const BARS_IN_SIGHT = 6;

export class Card {
  #explorer;
  #body = h("div.chart", { "aria-busy": true });
  #search = "";
  #counted = null;
  #overall = null;

  /** `explorer` has the dataset's `info`, the `where` in force, a `signal`, `filter(changes)` and `cross(name)`. */
  constructor(column, explorer) {
    this.column = column;
    this.#explorer = explorer;
    this.element = h("section.card.column-card", { "aria-label": column.name });
    this.update = latest(explorer.signal, (signal) => loadInto(this.#body, () => this.#load(signal)));
  }

  #start() {
    const { name, distinct } = this.column;
    const box = searchBox("Search values", (text) => {
      this.#search = text.trim();
      this.update();
    });
    const reveal = () => {
      box.hidden = false;
      box.focus();
    };
    box.hidden = isQuantity(this.column) || distinct <= 2 * BARS_IN_SIGHT;
    const header = h(
      "header",
      h("h2.clip.grow", { title: this.column.description ?? name }, name, h("span.muted", this.column.description)),
      h("span.muted", plural(distinct, "value")),
      isGrouped(this.column) && iconButton("search", `Search the values of ${name}`, reveal),
      iconButton("grid", `Put ${name} in a cross-table`, () => this.#explorer.cross(name)),
    );
    fill(this.element, header, box, this.#body);
  }

  async #load(signal) {
    if (!this.#body.parentNode) this.#start();
    // A column's own condition only marks its bars, so the others stay there to be chosen too.
    const where = without(this.#explorer.where, this.column.name);
    const asked = stringify([where, this.#search]);
    if (this.#counted?.asked !== asked) this.#counted = { asked, bars: await this.#count(where, signal) };
    this.#draw(this.#counted.bars);
  }

  async #count(where, signal) {
    const dataset = this.#explorer.info.name;
    const fetch = (filter) => fetchBars(dataset, this.column, filter, RANGES, signal);
    const counted = await fetch(where);
    const withShares = (bars) => bars.map((bar) => ({ ...bar, share: bar.n / counted.total || 0 }));
    if (this.#search) return withShares(await searchBars(dataset, this.column, where, this.#search, signal));
    if (isCut(this.column)) return withShares(counted.bars);
    if (this.#overall?.version !== counted.version) this.#overall = where.size ? await fetch(new Map()) : counted;
    // Bars keep the places that they have among all rows, so that a filter moves nothing under the pointer.
    const { bars, total } = this.#overall;
    const ordered = isQuantity(this.column) || this.column.order ? bars : bars.toSorted((a, b) => b.n - a.n);
    const compared = where.size ? ordered.map((bar) => ({ ...bar, usual: bar.n / total })) : ordered;
    return withShares(recounted(compared, counted.bars));
  }

  #draw(counted) {
    const { name } = this.column;
    const condition = this.#explorer.where.get(name);
    const chosen = ({ range, value }) => (range ? overlaps(condition, range) : takes(condition, value, this.column));
    const bars = counted.map((bar) => ({ ...bar, chosen: condition !== undefined && chosen(bar) }));
    const onpick = ({ range, value }, extend) => {
      const now = this.#explorer.where.get(name);
      this.#explorer.filter([[name, range ? ranged(now, range, extend) : toggled(now, value)]]);
    };
    const upright = isQuantity(this.column) && this.column.distinct > BARS_IN_SIGHT && !this.#search;
    const chart = upright ? histogram : barList;
    const scrolled = this.#body.scrollTop;
    this.element.classList.toggle("filtering", condition !== undefined);
    refill(
      this.#body,
      bars.length ? chart(bars, onpick) : h("p.nothing", this.#search ? "No value matches." : "No rows match."),
    );
    if (scrolled) this.#body.scrollTop = scrolled;
  }
}
