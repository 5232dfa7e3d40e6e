/** The grid of checks by states. */

import { element, icon } from "./dom.js";
import { explain, OUTCOMES, provesNothing, stateName } from "./model.js";
import { candidateOf, goTo } from "./view.js";

/**
 * @import { Candidate, Check, Verdict } from "./model.js"
 * @import { Act, View } from "./view.js"
 */

export class Checks {
  element = element("table", { class: "checks", "aria-label": "Checks by state" });
  /** @type {Candidate | undefined} */
  #candidate;
  /** @type {HTMLElement[]} */
  #evidence = [];

  /** @param {Act} act */
  constructor(act) {
    this.element.addEventListener("click", ({ target }) => {
      const cell = /** @type {Element} */ (target).closest("[data-state]");
      if (cell) act(goTo(Number(cell.getAttribute("data-state"))));
    });
  }

  /** @param {View} view */
  update(view) {
    const candidate = candidateOf(view);
    if (candidate !== this.#candidate) this.#fill(view.edit.checks, candidate);
    for (const cell of this.element.querySelectorAll("[data-state]")) {
      cell.classList.toggle("current", cell.getAttribute("data-state") === String(view.index));
    }
    view.edit.checks.forEach(({ expected }, row) => {
      const said = explain(candidate.states[view.index].verdicts[row]);
      this.#evidence[row].textContent = this.#evidence[row].title = `Wants ${expected ? "yes" : "no"} · ${said}`;
    });
  }

  /** @param {Check[]} checks @param {Candidate} candidate */
  #fill(checks, candidate) {
    this.#candidate = candidate;
    this.#evidence = checks.map(() => element("small"));
    const columns = candidate.states.map((_, index) =>
      element("th", { scope: "col", "data-state": index, title: stateName(candidate, index) }, String(index)),
    );
    const rows = checks.map((check, row) => {
      const warning = provesNothing(candidate, row) && element("small", { class: "unknown" }, "The source passes too");
      const question = element(
        "th",
        { scope: "row" },
        element("div", { dir: "auto" }, check.question),
        this.#evidence[row],
        warning,
      );
      return element("tr", {}, question, ...candidate.states.map((state, index) => cell(state.verdicts[row], index)));
    });
    const head = element("tr", {}, element("th", { scope: "col" }, "Checks"), ...columns);
    this.element.replaceChildren(element("thead", {}, head), element("tbody", {}, ...rows));
    this.element.hidden = checks.length === 0;
  }
}

/** @param {Verdict | null} verdict @param {number} index */
function cell(verdict, index) {
  const words = explain(verdict);
  const attributes = { class: verdict?.outcome ?? "", "data-state": index, title: words, "aria-label": words };
  return element("td", attributes, verdict ? icon(OUTCOMES[verdict.outcome].icon) : "·");
}
