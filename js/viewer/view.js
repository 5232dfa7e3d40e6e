/** What the user is looking at, and every way to change it. Nothing here touches the page. */

import { clamp } from "./geometry.js";
import { lastIndex } from "./model.js";

/**
 * @import { Point } from "./geometry.js"
 * @import { Edit } from "./model.js"
 *
 * @typedef {object} View
 * @property {Edit} edit
 * @property {number} rank Which candidate.
 * @property {number} index Which of its states.
 * @property {boolean} playing
 * @property {"source" | "best" | null} against What the wipe shows on its left; null turns the wipe off.
 * @property {number} wipe Where the divider is, in 0..1.
 * @property {boolean} masked
 * @property {boolean} zoomed
 * @property {Point} centre The point of the picture that the zoom looks at.
 *
 * @typedef {(view: View) => View} Action
 * @typedef {(action: Action) => void} Act
 */

const NUDGE = 0.05;

/** Open an edit on its result. The tools that were on in `before` stay on, so that runs are easy to compare.
 * @param {Edit} edit @param {View} [before] @returns {View} */
export function openEdit(edit, before) {
  const tools = before ?? { against: null, wipe: 0.5, masked: false, zoomed: false, centre: { x: 0.5, y: 0.5 } };
  return pickCandidate(0)({ ...tools, edit, rank: 0, index: 0, playing: false });
}

/** @param {View} view */
export const candidateOf = (view) => view.edit.candidates[view.rank];

/** @param {number} index @returns {Action} */
export const goTo = (index) => (view) => ({
  ...view,
  index: clamp(index, 0, lastIndex(candidateOf(view))),
  playing: false,
});

/** @param {number} by @returns {Action} */
const step = (by) => (view) => goTo(view.index + by)(view);

/** @type {Action} */
export const advance = (view) => ({ ...view, index: (view.index + 1) % candidateOf(view).states.length });

/** @type {Action} */
export const togglePlay = (view) => (view.playing ? { ...view, playing: false } : advance({ ...view, playing: true }));

/** @param {number} wanted @returns {Action} */
export const pickCandidate = (wanted) => (view) => {
  const rank = clamp(wanted, 0, view.edit.candidates.length - 1);
  const against = view.against === "best" && rank === 0 ? "source" : view.against;
  return goTo(Infinity)({ ...view, rank, against });
};

/** @param {number} wipe @returns {Action} */
export const wipeTo = (wipe) => (view) => ({ ...view, wipe: clamp(wipe), against: view.against ?? "source" });

/** @param {number} direction @returns {Action} */
export const nudgeWipe = (direction) => (view) => wipeTo(view.wipe + direction * NUDGE)(view);

/** @param {"source" | "best"} against @returns {Action} */
export const toggleWipe = (against) => (view) => {
  if (against === "best" && view.rank === 0) return view;
  return { ...view, against: view.against === against ? null : against, wipe: clamp(view.wipe, 0.1, 0.9) };
};

/** @type {Action} */
export const toggleMask = (view) => ({ ...view, masked: !view.masked });

/** @type {Action} */
export const toggleZoom = (view) => ({ ...view, zoomed: !view.zoomed });

/** @param {Point} point @returns {Action} */
export const lookAt =
  ({ x, y }) =>
  (view) => ({ ...view, centre: { x: clamp(x), y: clamp(y) } });

/** @param {number} x @param {number} y @returns {Action} */
const pan = (x, y) => (view) => lookAt({ x: view.centre.x + x * NUDGE, y: view.centre.y + y * NUDGE })(view);

/** @type {Record<string, Action | undefined>} */
const KEYS = {
  arrowleft: step(-1),
  arrowright: step(1),
  home: goTo(0),
  end: goTo(Infinity),
  " ": togglePlay,
  arrowup: (view) => pickCandidate(view.rank - 1)(view),
  arrowdown: (view) => pickCandidate(view.rank + 1)(view),
  w: toggleWipe("source"),
  b: toggleWipe("best"),
  ",": nudgeWipe(-1),
  ".": nudgeWipe(1),
  m: toggleMask,
  z: toggleZoom,
};

/** @type {Record<string, Action | undefined>} */
const SHIFTED_KEYS = { arrowleft: pan(-1, 0), arrowright: pan(1, 0), arrowup: pan(0, -1), arrowdown: pan(0, 1) };

/** @param {{key: string, shiftKey?: boolean}} press */
export const actionFor = ({ key, shiftKey }) => (shiftKey ? SHIFTED_KEYS : KEYS)[key.toLowerCase()];
