// A window on something larger: drag or scroll to pan; pinch, or scroll with Ctrl, to zoom.

import { h } from "../lib/dom.js";

const MARGIN = 28;
const DRAG_PIXELS = 4;
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

export class Viewport {
  #world;
  #x = 0;
  #y = 0;
  #scale = 1;

  constructor(world) {
    this.#world = world;
    this.element = h("div.viewport", { onpointerdown: (event) => this.#drag(event) }, world);
    this.element.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
  }

  pan(dx, dy) {
    this.#x += dx * this.#scale;
    this.#y += dy * this.#scale;
    this.#apply();
  }

  /** Zooms about a point of the window, by default its middle. */
  zoom(factor, x = this.element.clientWidth / 2, y = this.element.clientHeight / 2) {
    const scale = clamp(this.#scale * factor, 0.01, 2.5);
    this.#x = x - ((x - this.#x) * scale) / this.#scale;
    this.#y = y - ((y - this.#y) * scale) / this.#scale;
    this.#scale = scale;
    this.#apply();
  }

  /** Centres a world of this size, and shrinks it to fit, but not below `smallest`. */
  fit({ width, height }, smallest = 0.01) {
    const { clientWidth, clientHeight } = this.element;
    this.#scale = clamp(
      Math.min((clientWidth - 2 * MARGIN) / width, (clientHeight - 2 * MARGIN) / height),
      smallest,
      1.1,
    );
    this.#x = Math.max(MARGIN, (clientWidth - width * this.#scale) / 2);
    this.#y = (clientHeight - height * this.#scale) / 2;
    this.#apply();
  }

  /** Pans no further than it takes to show this part of the world, or its top left corner. */
  reveal({ x, y, width, height }) {
    const { clientWidth, clientHeight } = this.element;
    this.#x = clamp(this.#x, MARGIN - x * this.#scale, clientWidth - MARGIN - (x + width) * this.#scale);
    this.#y = clamp(this.#y, MARGIN - y * this.#scale, clientHeight - MARGIN - (y + height) * this.#scale);
    this.#apply();
  }

  #apply() {
    this.#world.style.transform = `translate(${Math.round(this.#x)}px, ${Math.round(this.#y)}px) scale(${this.#scale})`;
  }

  #wheel(event) {
    event.preventDefault();
    const { left, top } = this.element.getBoundingClientRect();
    if (event.ctrlKey || event.metaKey)
      this.zoom(Math.exp(-clamp(event.deltaY, -25, 25) / 120), event.x - left, event.y - top);
    else this.pan(-event.deltaX / this.#scale, -event.deltaY / this.#scale);
  }

  #drag(start) {
    if (start.button || !start.isPrimary) return;
    const [x, y] = [this.#x - start.x, this.#y - start.y];
    const held = new AbortController();
    const move = (event) => {
      if (Math.hypot(event.x - start.x, event.y - start.y) < DRAG_PIXELS) return;
      // Capturing only now leaves a plain click to the node under the pointer.
      this.element.setPointerCapture(event.pointerId);
      [this.#x, this.#y] = [x + event.x, y + event.y];
      this.#apply();
    };
    addEventListener("pointermove", move, { signal: held.signal });
    for (const type of ["pointerup", "pointercancel"])
      addEventListener(type, () => held.abort(), { signal: held.signal });
  }
}
