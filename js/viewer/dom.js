/** Building elements. Strings only ever become text nodes or attribute values, never markup. */

import { OUTCOMES } from "./model.js";

/** @import { Outcome } from "./model.js" */

const ICONS = {
  play: "M5 3.2v9.6L12.6 8z",
  pause: "M5.5 3.5v9M10.5 3.5v9",
  wipe: "M8 1.5v13M5.5 3.5h-3v9h3M10.5 3.5h3v9h-3",
  mask: "M2.5 2.5h11v11h-11zM8 5.5a2.5 2.5 0 1 0 0 5a2.5 2.5 0 0 0 0-5",
  expand: "M2.5 6V2.5H6M10 2.5h3.5V6M13.5 10v3.5H10M6 13.5H2.5V10",
  grip: "M6 5L3 8l3 3M10 5l3 3l-3 3",
  previous: "M10 3.5L5.5 8l4.5 4.5",
  next: "M6 3.5L10.5 8L6 12.5",
  tick: "M3.5 8.5l3 3l6-7",
  cross: "M4.5 4.5l7 7M11.5 4.5l-7 7",
  query: "M5.6 5.8a2.4 2.4 0 1 1 3.6 2.1C8.4 8.4 8 8.8 8 9.6M8 12.4v.1",
};

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number>} attributes
 * @param {(Node | string | null | false)[]} children Falsy ones are left out.
 */
export function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  setAttributes(made, attributes);
  made.append(...children.filter((child) => child !== null && child !== false));
  return made;
}

/** @param {Element} target @param {Record<string, string | number | boolean>} attributes */
export function setAttributes(target, attributes) {
  for (const [name, value] of Object.entries(attributes)) target.setAttribute(name, String(value));
}

/** @param {keyof typeof ICONS} name */
export function icon(name) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  setAttributes(svg, { viewBox: "0 0 16 16", class: "icon", "aria-hidden": true });
  setAttributes(path, { d: ICONS[name] });
  svg.append(path);
  return svg;
}

/** @param {string} label @param {string} key @param {() => void} press @param {(Node | string)[]} face */
export function button(label, key, press, ...face) {
  const title = key ? `${label} (${key})` : label;
  const made = element("button", { type: "button", "aria-label": label, title }, ...face);
  made.addEventListener("click", press);
  return made;
}

/** @param {string} url @param {string} alt */
export const image = (url, alt = "") => element("img", { src: url, alt, draggable: "false" });

/** @param {{outcome: Outcome, text: string} | null} standing */
export const badge = (standing) =>
  standing &&
  element("span", { class: `badge ${standing.outcome}` }, icon(OUTCOMES[standing.outcome].icon), standing.text);

/**
 * Follow the main button from press to release. `begin` returns what to call on each move.
 * @param {HTMLElement} target
 * @param {(press: PointerEvent) => (move: PointerEvent) => void} begin
 */
export function onDrag(target, begin) {
  target.addEventListener("pointerdown", (press) => {
    if (press.button !== 0) return;
    const drag = new AbortController();
    target.setPointerCapture(press.pointerId);
    target.addEventListener("pointermove", begin(press), drag);
    target.addEventListener("lostpointercapture", () => drag.abort(), drag);
  });
}

/** Screen pixels to one of the element's own. ComfyUI scales its nodes with the canvas.
 * @param {HTMLElement} target */
export const magnification = (target) =>
  target.getBoundingClientRect().width / parseFloat(getComputedStyle(target).width) || 1;

/** Where a pointer is, in the element's own pixels.
 * @param {HTMLElement} target @param {MouseEvent} event */
export function pointerAt(target, event) {
  const [{ left, top }, scale] = [target.getBoundingClientRect(), magnification(target)];
  return { x: (event.clientX - left) / scale, y: (event.clientY - top) / scale };
}
