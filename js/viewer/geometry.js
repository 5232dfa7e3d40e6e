/** Where a picture sits in the stage. */

/**
 * @typedef {{width: number, height: number}} Size
 * @typedef {Size & {left: number, top: number}} Box
 * @typedef {{x: number, y: number}} Point
 */

/** @param {number} value @param {number} low @param {number} high */
export const clamp = (value, low = 0, high = 1) => Math.min(Math.max(value, low), high);

/** @param {Size} picture @param {Size} stage */
export const fittingScale = (picture, stage) => Math.min(stage.width / picture.width, stage.height / picture.height);

/**
 * Put `centre`, a point of the picture in 0..1, as near the stage's middle as is possible without leaving a gap.
 * @param {Size} picture @param {Size} stage @param {number} scale @param {Point} centre
 * @returns {Box}
 */
export function place(picture, stage, scale, centre) {
  const [width, height] = [picture.width * scale, picture.height * scale];
  return { left: offset(width, stage.width, centre.x), top: offset(height, stage.height, centre.y), width, height };
}

/** @param {number} length @param {number} room @param {number} centre */
function offset(length, room, centre) {
  return length <= room ? (room - length) / 2 : clamp(room / 2 - centre * length, room - length, 0);
}

/** The point of the picture, in 0..1, that lies under a point of the stage.
 * @param {Box} box @param {Point} point @returns {Point} */
export const pointIn = (box, { x, y }) => ({ x: (x - box.left) / box.width, y: (y - box.top) / box.height });

/** @param {Box} box @param {Size} stage @returns {Box} */
export const visiblePart = (box, stage) => ({
  left: Math.max(box.left, 0),
  top: Math.max(box.top, 0),
  width: Math.min(box.width, stage.width),
  height: Math.min(box.height, stage.height),
});
