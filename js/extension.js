/** The pack's entry into ComfyUI's page. ComfyUI imports every module here, so this is the only one that acts. */

// @ts-expect-error ComfyUI serves this module.
import { app } from "../../scripts/app.js";
import { collect, deliver } from "./comfy/outputs.js";
import { addKeepButton } from "./comfy/plan.js";
import { addPreview } from "./comfy/preview.js";

/** @import { App, ComfyNode, Executed, Output } from "./comfy/host.js" */

/** @type {Record<string, ((node: ComfyNode, app: App) => void) | undefined>} */
const WIDGETS = { PhysEditPreview: addPreview, PhysEditAutoEdit: addPreview, PhysEditPlan: addKeepButton };

app.registerExtension({
  name: "PhysEdit",
  setup() {
    app.api.addEventListener("executed", (/** @type {CustomEvent<Executed>} */ event) => collect(app, event.detail));
  },
  nodeCreated: (/** @type {ComfyNode} */ node) => WIDGETS[node.comfyClass]?.(node, app),
  onNodeOutputsUpdated: (/** @type {Record<string, Output>} */ outputs) => deliver(app.rootGraph, outputs),
});
