/** The best candidate and its rivals, to choose between. */

import { badge, element, image, setAttributes } from "./dom.js";
import { candidateName, lastIndex, standing } from "./model.js";
import { pickCandidate } from "./view.js";

/**
 * @import { Candidate, Edit } from "./model.js"
 * @import { Act, View } from "./view.js"
 */

export class Candidates {
  element = element("div", { class: "candidates", role: "group", "aria-label": "Candidates" });
  #act;
  /** @type {Edit | undefined} */
  #edit;

  /** @param {Act} act */
  constructor(act) {
    this.#act = act;
  }

  /** @param {View} view */
  update({ edit, rank }) {
    if (edit !== this.#edit) {
      this.#edit = edit;
      this.element.replaceChildren(...edit.candidates.map((candidate, index) => this.#card(candidate, index)));
      this.element.hidden = edit.candidates.length < 2;
    }
    [...this.element.children].forEach((card, index) => setAttributes(card, { "aria-pressed": index === rank }));
  }

  /** @param {Candidate} candidate @param {number} rank */
  #card(candidate, rank) {
    const count = lastIndex(candidate);
    const name = element(
      "span",
      {},
      `${candidateName(rank)} `,
      element("small", {}, `${count} state${count > 1 ? "s" : ""}`),
    );
    const card = element(
      "button",
      { type: "button" },
      image(candidate.states[count].picture),
      name,
      badge(standing(candidate)),
    );
    card.addEventListener("click", () => this.#act(pickCandidate(rank)));
    return card;
  }
}
