/** The trajectory viewer. It fills whatever box its host gives it, and takes its colours from the host's text. */

import { Candidates } from "./candidates.js";
import { Checks } from "./checks.js";
import { button, element, icon } from "./dom.js";
import { provenance } from "./model.js";
import { Stage } from "./stage.js";
import { Timeline } from "./timeline.js";
import { Toolbar } from "./toolbar.js";
import { actionFor, candidateOf, openEdit } from "./view.js";

/**
 * @import { Edit } from "./model.js"
 * @import { Act, View } from "./view.js"
 */

export class Viewer {
  element = element("div", { class: "physedit-viewer", tabindex: 0, role: "group", "aria-label": "Trajectory viewer" });
  #message = element("p", { class: "message", role: "status" });
  #provenance = element("small");
  #page = element("small");
  #pager = element(
    "span",
    { class: "pager" },
    button("Previous picture", "Page Up", () => this.#turn(-1), icon("previous")),
    this.#page,
    button("Next picture", "Page Down", () => this.#turn(1), icon("next")),
  );
  #body;
  #parts;
  /** @type {Edit[]} */
  #edits = [];
  /** @type {View | undefined} */
  #view;

  /** @param {{stylesheet: string, whenGone: string}} host The URL of viewer.css, and what to say if a picture is gone. */
  constructor({ stylesheet, whenGone }) {
    const [toolbar, stage, timeline, candidates, checks] = (this.#parts = [
      new Toolbar(this.#act, () => this.#toggleFullScreen()),
      new Stage(this.#act),
      new Timeline(this.#act),
      new Candidates(this.#act),
      new Checks(this.#act),
    ]);
    const details = element("div", { class: "details" }, candidates.element, checks.element);
    const footer = element("footer", {}, this.#provenance, this.#pager);
    this.#body = element(
      "div",
      { class: "body", hidden: "" },
      toolbar.element,
      stage.element,
      timeline.element,
      details,
      footer,
    );
    this.#body.addEventListener("error", () => this.say(whenGone), { capture: true });
    this.element.addEventListener("keydown", (event) => this.#onKey(event));
    const root = element("div", { class: "root" }, this.#message, this.#body);
    this.element.attachShadow({ mode: "open" }).append(element("link", { rel: "stylesheet", href: stylesheet }), root);
  }

  /** Show one edit, or a batch to page through.
   * @param {Edit[]} edits */
  show(edits) {
    this.#edits = edits;
    this.#message.hidden = true;
    this.#body.hidden = false;
    this.#render(openEdit(edits[0], this.#view));
  }

  /** Show a message in place of the edit.
   * @param {string} text */
  say(text) {
    this.#message.textContent = text;
    this.#message.hidden = false;
    this.#body.hidden = true;
  }

  /** @type {Act} */
  #act = (action) => {
    if (this.#view) this.#render(action(this.#view));
  };

  /** @param {View} view */
  #render(view) {
    this.#view = view;
    for (const part of this.#parts) part.update(view);
    this.#provenance.textContent = provenance(candidateOf(view));
    this.#page.textContent = `${this.#edits.indexOf(view.edit) + 1} of ${this.#edits.length}`;
    this.#pager.hidden = this.#edits.length < 2;
  }

  /** @param {number} by */
  #turn(by) {
    const edits = this.#edits;
    this.#act((view) => openEdit(edits[(edits.indexOf(view.edit) + by + edits.length) % edits.length], view));
  }

  #toggleFullScreen() {
    void (document.fullscreenElement ? document.exitFullscreen() : this.element.requestFullscreen());
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || this.#body.hidden) return;
    if (event.key === " " && event.composedPath()[0] instanceof HTMLButtonElement) return event.stopPropagation();
    const action = actionFor(event);
    const turn = { PageUp: -1, PageDown: 1 }[event.key];
    if (action) this.#act(action);
    else if (turn && this.#edits.length > 1) this.#turn(turn);
    else if (event.key.toLowerCase() === "f") this.#toggleFullScreen();
    else return;
    // The host has its own uses for these keys: W opens a side panel in ComfyUI.
    event.preventDefault();
    event.stopPropagation();
  }
}
