/** What `physedit/viewer.py` sends, and the words that the viewer has for it. */

/**
 * @typedef {"pass" | "fail" | "unknown"} Outcome
 * @typedef {{question: string, expected: boolean}} Check
 * @typedef {{outcome: Outcome, p_yes: number | null, reply: string, source_passes: boolean}} Verdict
 *
 * @typedef {object} State
 * @property {string} picture A URL.
 * @property {string} stage
 * @property {(Verdict | null)[]} verdicts One for each of the edit's checks; null where it was not asked.
 *
 * @typedef {object} Candidate
 * @property {State[]} states The source comes first.
 * @property {string | null} change The URL of the change mask.
 * @property {Record<string, unknown>} settings
 *
 * @typedef {object} Edit
 * @property {string} instruction
 * @property {Check[]} checks
 * @property {Candidate[]} candidates The best comes first.
 */

/** Every outcome has a sign and a word, so that colour is never the only cue. */
export const OUTCOMES = /** @type {const} */ ({
  pass: { icon: "tick", word: "Passes" },
  fail: { icon: "cross", word: "Fails" },
  unknown: { icon: "query", word: "Unknown" },
});

/** @type {Record<string, string | undefined>} */
const FLAWS = { blank: "Blank picture", unchanged: "Nothing changed" };

/** @param {Candidate} candidate */
export const lastIndex = (candidate) => candidate.states.length - 1;

/** @param {Candidate} candidate @param {number} index */
export function stateName(candidate, index) {
  if (index === 0) return "Source";
  return index === lastIndex(candidate) ? "Result" : `State ${index}`;
}

/** @param {number} rank */
export const candidateName = (rank) => (rank === 0 ? "Best" : `Rival ${rank}`);

/**
 * How a candidate's result did, or null if it was never verified.
 * @param {Candidate} candidate
 * @returns {{outcome: Outcome, text: string} | null}
 */
export function standing(candidate) {
  const flaw = FLAWS[String(candidate.settings.flaw)];
  if (flaw) return { outcome: "fail", text: flaw };
  const outcomes = candidate.states[lastIndex(candidate)].verdicts.map((verdict) => verdict?.outcome);
  if (!outcomes.some(Boolean)) return null;
  const passes = outcomes.filter((outcome) => outcome === "pass").length;
  const outcome = passes === outcomes.length ? "pass" : outcomes.includes("fail") ? "fail" : "unknown";
  return { outcome, text: `${passes} of ${outcomes.length} passed` };
}

/** @param {Verdict | null} verdict */
export function explain(verdict) {
  if (!verdict) return "Not checked";
  const parts = [OUTCOMES[verdict.outcome].word, verdict.p_yes !== null && `p(yes) ${verdict.p_yes.toFixed(2)}`];
  return [...parts, verdict.reply && `reply “${verdict.reply}”`].filter(Boolean).join(", ");
}

/** Whether the untouched source passes a check, which then cannot show that the edit happened.
 * @param {Candidate} candidate @param {number} check */
export const provesNothing = (candidate, check) =>
  candidate.states.some((state) => state.verdicts[check]?.source_passes);

/** @param {Candidate} candidate */
export function provenance({ settings: { model, seed, steps, cfg } }) {
  const parts = [model, seed != null && `seed ${seed}`, steps != null && `${steps} steps`, cfg != null && `cfg ${cfg}`];
  return parts.filter(Boolean).join(" · ");
}
