/** The button that copies a node's latest plan into its text boxes, where it can be edited and is saved. */

import { follow } from "./outputs.js";

/** @import { App, ComfyNode } from "./host.js" */

/** @param {ComfyNode} node @param {App} app */
export function addKeepButton(node, app) {
  const latest = follow(node);

  function keep() {
    const plan = /** @type {Record<string, string>[] | undefined} */ (latest())?.[0];
    if (!plan) {
      const detail = "Run this node first, then keep the plan that it wrote.";
      return app.extensionManager.toast.add({ severity: "info", summary: "No plan yet", detail, life: 4000 });
    }
    app.canvas.emitBeforeChange();
    for (const widget of node.widgets.filter(({ name }) => name in plan)) {
      widget.value = plan[widget.name];
      widget.callback?.(widget.value);
    }
    app.canvas.emitAfterChange();
  }

  node.addWidget("button", "Keep this plan", null, keep, { serialize: false }).serialize = false;
}
