/** The instruction, how the result did, and the switches for the stage. */

import { badge, button, element, icon, setAttributes } from "./dom.js";
import { standing } from "./model.js";
import { candidateOf, toggleMask, toggleWipe, toggleZoom } from "./view.js";

/** @import { Act, View } from "./view.js" */

export class Toolbar {
  #instruction = element("h2", { dir: "auto" });
  #standing = element("span", { class: "standing" });
  #wipe;
  #best;
  #mask;
  #zoom;

  /** @param {Act} act @param {() => void} toggleFullScreen */
  constructor(act, toggleFullScreen) {
    const word = (/** @type {string} */ text) => element("span", { class: "word" }, text);
    this.#wipe = button("Wipe against the source", "W", () => act(toggleWipe("source")), icon("wipe"), word("Wipe"));
    this.#best = button("Wipe against the best", "B", () => act(toggleWipe("best")), "vs best");
    this.#mask = button("Show the change mask", "M", () => act(toggleMask), icon("mask"), word("Change"));
    this.#zoom = button("Zoom to 1:1", "Z", () => act(toggleZoom), "1:1");
    const fullScreen = button("Full screen", "F", toggleFullScreen, icon("expand"));
    const tools = element("div", { class: "tools" }, this.#best, this.#wipe, this.#mask, this.#zoom, fullScreen);
    this.element = element("header", {}, this.#instruction, this.#standing, tools);
  }

  /** @param {View} view */
  update(view) {
    const candidate = candidateOf(view);
    this.#instruction.textContent = this.#instruction.title = view.edit.instruction;
    this.#standing.replaceChildren(badge(standing(candidate)) ?? "");
    this.#best.hidden = view.rank === 0;
    this.#mask.hidden = !candidate.change;
    setAttributes(this.#wipe, { "aria-pressed": view.against === "source" });
    setAttributes(this.#best, { "aria-pressed": view.against === "best" });
    setAttributes(this.#mask, { "aria-pressed": view.masked });
    setAttributes(this.#zoom, { "aria-pressed": view.zoomed });
  }
}
