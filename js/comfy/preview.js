/** The viewer as a node's widget. */

import { Viewer } from "../viewer/viewer.js";
import { follow } from "./outputs.js";

/** @import { ComfyNode } from "./host.js" */

const GONE = "This preview's files are gone.\nRun again to see it.";
const MIN_HEIGHT = 220;
const FIRST_WIDTH = 440;
const FIRST_HEIGHT = 520;
const TEXT_HEIGHT = 76;

/** @param {ComfyNode} node */
export function addPreview(node) {
  const viewer = new Viewer({ stylesheet: new URL("../viewer/viewer.css", import.meta.url).href, whenGone: GONE });
  viewer.say("Run the workflow to see the edit here.");
  // Lets the wheel scroll the checks, rather than zoom the canvas, once the viewer has the focus.
  viewer.element.dataset.captureWheel = "true";

  let shown = "";
  const latest = follow(node, refresh);
  async function refresh() {
    const urls = /** @type {{url: string}[]} */ (latest() ?? []).map(({ url }) => url);
    const wanted = urls.join();
    if (wanted === shown) return;
    shown = wanted;
    const edits = await Promise.all(urls.map(fetchEdits)).catch(() => null);
    if (wanted !== shown) return;
    if (edits) return viewer.show(edits.flat());
    shown = "";
    viewer.say(GONE);
  }
  // A new node has no id yet. It has one by the time that it is seen, however it came to be on the screen.
  new IntersectionObserver((entries) => entries.some((entry) => entry.isIntersecting) && refresh()).observe(
    viewer.element,
  );

  // Text boxes would otherwise take an equal share of a taller node.
  for (const widget of node.widgets ?? []) {
    if (widget.type === "customtext") widget.options.getMaxHeight = () => TEXT_HEIGHT;
  }
  const options = { serialize: false, hideOnZoom: false, hideInPanel: true, getMinHeight: () => MIN_HEIGHT };
  node.addDOMWidget("viewer", "physedit_viewer", viewer.element, options).serialize = false;
  node.setSize([Math.max(node.size[0], FIRST_WIDTH), node.size[1] + FIRST_HEIGHT]);
}

/** @param {string} url @returns {Promise<import("../viewer/model.js").Edit[]>} */
async function fetchEdits(url) {
  const response = await fetch(url, { cache: "no-store" });
  if (!response.ok) throw new Error(response.statusText);
  return response.json();
}
