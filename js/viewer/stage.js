/** The large picture, with its wipe, change mask and zoom. */

import { element, icon, image, magnification, onDrag, pointerAt, setAttributes } from "./dom.js";
import { fittingScale, place, pointIn, visiblePart } from "./geometry.js";
import { candidateName, lastIndex, stateName } from "./model.js";
import { candidateOf, lookAt, nudgeWipe, toggleZoom, wipeTo } from "./view.js";

/**
 * @import { Box } from "./geometry.js"
 * @import { Act, View } from "./view.js"
 */

/** A press that moves less than this, in pixels, is a click. */
const SLOP = 3;
/** From this enlargement on, smoothing would only blur the picture, so its pixels are drawn as squares. */
const COARSE = 3;

export class Stage {
  #states = element("div", { class: "layer states" });
  #mask = element("div", { class: "layer mask" });
  #other = element("div", { class: "layer other" });
  #divider = element(
    "div",
    { class: "divider", role: "slider", tabindex: 0, "aria-label": "Wipe position" },
    element("span", {}, icon("grip")),
  );
  #otherName = element("span", { class: "tag other-name" });
  #name = element("span", { class: "tag name" });
  #visible = element("div", { class: "visible" }, this.#otherName, this.#name, this.#divider);
  element = element("div", { class: "stage" }, this.#states, this.#mask, this.#other, this.#visible);

  /** @type {View | undefined} */
  #view;
  /** @type {HTMLImageElement[]} */
  #pictures = [];
  /** @type {Box} */
  #box = { left: 0, top: 0, width: 1, height: 1 };

  /** @param {Act} act */
  constructor(act) {
    new ResizeObserver(() => this.#layOut()).observe(this.element);
    this.element.addEventListener("load", () => this.#layOut(), { capture: true });
    onDrag(this.element, (press) => {
      const panning = this.#view?.zoomed && !press.composedPath().includes(this.#divider);
      return panning ? this.#panFrom(press, act) : this.#wipeFrom(press, act);
    });
    this.element.addEventListener("dblclick", (event) => {
      const point = pointIn(this.#box, pointerAt(this.element, event));
      act((view) => toggleZoom(lookAt(point)(view)));
    });
    this.#divider.addEventListener("keydown", (event) => {
      const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (!direction) return;
      event.preventDefault();
      event.stopPropagation();
      act(nudgeWipe(direction));
    });
  }

  /** @param {View} view */
  update(view) {
    const candidate = candidateOf(view);
    const before = this.#view;
    this.#view = view;
    const changed = !before || candidateOf(before) !== candidate;
    if (changed) {
      // Every state stays loaded, one above the other, so that scrubbing never waits or flickers.
      this.#pictures = candidate.states.map((state, index) => image(state.picture, stateName(candidate, index)));
      this.#states.replaceChildren(...this.#pictures);
      this.#mask.replaceChildren(candidate.change ? image(candidate.change, "Change mask") : "");
    }
    if (changed || before.against !== view.against) this.#showOther(view);
    this.#pictures.forEach((picture, index) => picture.classList.toggle("later", index > view.index));
    this.#name.textContent = `${view.rank ? `${candidateName(view.rank)} · ` : ""}${stateName(candidate, view.index)}`;
    this.#mask.hidden = !view.masked;
    this.#other.hidden = this.#otherName.hidden = this.#divider.hidden = !view.against;
    this.element.classList.toggle("zoomed", view.zoomed);
    setAttributes(this.#divider, { "aria-valuenow": Math.round(view.wipe * 100) });
    this.#layOut();
  }

  /** @param {View} view */
  #showOther({
    edit: {
      candidates: [best],
    },
    against,
  }) {
    const [name, index] = against === "best" ? [candidateName(0), lastIndex(best)] : [stateName(best, 0), 0];
    this.#otherName.textContent = name;
    this.#other.replaceChildren(image(best.states[index].picture, name));
  }

  get #size() {
    return { width: this.element.offsetWidth, height: this.element.offsetHeight };
  }

  #layOut() {
    const [view, [source], size] = [this.#view, this.#pictures, this.#size];
    if (!view || !source.naturalWidth) return;
    const picture = { width: source.naturalWidth, height: source.naturalHeight };
    const scale = view.zoomed ? 1 / (devicePixelRatio * magnification(this.element)) : fittingScale(picture, size);
    this.#box = place(picture, size, scale, view.centre);
    this.element.classList.toggle("coarse", scale >= COARSE);
    const visible = visiblePart(this.#box, size);
    const lengths = { ...this.#box, "wipe-x": visible.left + view.wipe * visible.width };
    for (const [name, length] of Object.entries(lengths)) this.element.style.setProperty(`--${name}`, `${length}px`);
    for (const [name, length] of Object.entries(visible)) this.#visible.style.setProperty(name, `${length}px`);
    this.#divider.style.left = `${view.wipe * 100}%`;
  }

  /** @param {PointerEvent} press @param {Act} act @returns {(move: PointerEvent) => void} */
  #wipeFrom(press, act) {
    let dragging = false;
    return (move) => {
      dragging ||= Math.abs(move.clientX - press.clientX) > SLOP;
      if (dragging) act(wipeTo(pointIn(visiblePart(this.#box, this.#size), pointerAt(this.element, move)).x));
    };
  }

  /** @param {PointerEvent} press @param {Act} act @returns {(move: PointerEvent) => void} */
  #panFrom(press, act) {
    const [box, { width, height }, start] = [this.#box, this.#size, pointerAt(this.element, press)];
    return (move) => {
      const { x, y } = pointerAt(this.element, move);
      act(lookAt(pointIn(box, { x: width / 2 + start.x - x, y: height / 2 + start.y - y })));
    };
  }
}
