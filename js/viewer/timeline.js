/** The play button, the strip of states to scrub, and the current state's stage prompt. */

import { button, element, icon, image, onDrag, pointerAt, setAttributes } from "./dom.js";
import { lastIndex, stateName } from "./model.js";
import { advance, candidateOf, goTo, togglePlay } from "./view.js";

/**
 * @import { Candidate } from "./model.js"
 * @import { Act, View } from "./view.js"
 */

const STATE_MS = 450;
/** The source and the result stay longer, so that the loop has a clear start and end. */
const END_MS = 1000;

export class Timeline {
  #strip = element("div", { class: "strip", role: "slider", tabindex: 0, "aria-label": "State", "aria-valuemin": 0 });
  #prompt = element("p", { class: "prompt" });
  #play;
  #act;
  #timer = 0;
  /** @type {Candidate | undefined} */
  #candidate;

  /** @param {Act} act */
  constructor(act) {
    this.#act = act;
    this.#play = button("Play", "Space", () => act(togglePlay), icon("play"), icon("pause"));
    this.#play.className = "play";
    this.element = element("div", { class: "timeline" }, this.#play, this.#strip, this.#prompt);
    /** @param {PointerEvent} event */
    const scrub = (event) => {
      const share = pointerAt(this.#strip, event).x / this.#strip.offsetWidth;
      act(goTo(Math.floor(share * this.#strip.childElementCount)));
    };
    onDrag(this.#strip, (press) => {
      scrub(press);
      return scrub;
    });
  }

  /** @param {View} view */
  update(view) {
    const candidate = candidateOf(view);
    if (candidate !== this.#candidate) this.#fill(candidate);
    [...this.#strip.children].forEach((frame, index) => frame.classList.toggle("current", index === view.index));
    setAttributes(this.#strip, { "aria-valuenow": view.index, "aria-valuetext": stateName(candidate, view.index) });
    setAttributes(this.#play, { "aria-pressed": view.playing });
    this.#prompt.textContent = this.#prompt.title = candidate.states[view.index].stage;
    this.#keepPlaying(view);
  }

  /** @param {Candidate} candidate */
  #fill(candidate) {
    this.#candidate = candidate;
    const frames = candidate.states.map((state, index) =>
      element("div", { class: "frame" }, image(state.picture), element("span", {}, stateName(candidate, index))),
    );
    this.#strip.replaceChildren(...frames);
    setAttributes(this.#strip, { "aria-valuemax": lastIndex(candidate) });
    this.#prompt.hidden = !candidate.states.some((state) => state.stage);
  }

  /** @param {View} view */
  #keepPlaying(view) {
    if (!view.playing) {
      clearTimeout(this.#timer);
      this.#timer = 0;
      return;
    }
    const atEnd = view.index === 0 || view.index === lastIndex(candidateOf(view));
    this.#timer ||= window.setTimeout(
      () => {
        this.#timer = 0;
        this.#act(this.element.checkVisibility() ? advance : togglePlay);
      },
      atEnd ? END_MS : STATE_MS,
    );
  }
}
