/** The standalone page: a list of entries beside one viewer. */

import { badge, element, setAttributes } from "./dom.js";
import { lastIndex, standing } from "./model.js";
import { Viewer } from "./viewer.js";

/**
 * @import { Edit } from "./model.js"
 * @typedef {{name: string, edit: Edit | null, result: string | null, error: string}} Entry
 */

/** @param {Entry[]} entries @param {string} stylesheet The URL of viewer.css. */
export function showPage(entries, stylesheet) {
  const viewer = new Viewer({
    stylesheet,
    whenGone: "A picture is missing. Keep this page with its folders, or run the edit again.",
  });
  const fullSize = element("a", { target: "_blank" }, "Open the full-size result");
  const links = entries.map(link);
  let current = 0;

  function open() {
    const wanted = Number(location.hash.slice(1)) - 1;
    current = entries[wanted] ? wanted : 0;
    const { name, edit, result, error } = entries[current];
    if (edit) viewer.show([edit]);
    else viewer.say(`${name}\n${error}`);
    fullSize.hidden = !result;
    fullSize.href = result ?? "";
    links.forEach((each, index) => setAttributes(each, { "aria-current": index === current }));
    links[current].scrollIntoView({ block: "nearest", inline: "nearest" });
    viewer.element.focus();
  }

  document.querySelector("header")?.append(fullSize);
  document.querySelector("main")?.append(viewer.element);
  if (entries.length > 1) document.querySelector("nav")?.append(...links);
  window.addEventListener("hashchange", open);
  window.addEventListener("keydown", ({ key }) => {
    const by = { PageUp: -1, PageDown: 1 }[key];
    if (by) links[current + by]?.click();
  });
  if (entries.length > 0) open();
  else viewer.say("There are no edits to show.");
}

/** @param {Entry} entry @param {number} index */
function link({ name, edit }, index) {
  const best = edit?.candidates[0];
  const thumbnail = best
    ? element("img", { loading: "lazy", src: best.states[lastIndex(best)].picture, alt: "" })
    : element("div");
  const note = badge(best ? standing(best) : { outcome: "fail", text: "Not edited" });
  return element("a", { href: `#${index + 1}`, title: name }, thumbnail, element("span", { dir: "auto" }, name), note);
}
