/** Following what a node's runs send to the page. */

import { recall, remember } from "./memory.js";

/** @import { App, ComfyNode, Executed, Graph, Output } from "./host.js" */

/** @type {WeakMap<ComfyNode, () => void>} */
const listeners = new WeakMap();
/** Outputs by node. The browser's storage holds them too, unless it is full.
 * @type {Map<string, unknown>} */
const latest = new Map();
/** What ComfyUI last said of each node. It says so again after a tab switch, even if a newer run has ended since.
 * @type {Map<string, string>} */
const told = new Map();
let collecting = Promise.resolve();

/** @param {ComfyNode} node */
const nameOf = (node) => `${node.graph?.rootGraph.id} ${node.id}`;

/** @param {Graph} root */
const nodesIn = (root) => [root, ...root.subgraphs.values()].flatMap((graph) => graph.nodes);

/** @param {Output | null | undefined} output */
const ourPart = (output) => Object.entries(output ?? {}).find(([key]) => key.startsWith("physedit_"))?.[1];

/**
 * Call `onNew` whenever the node may have sent something. Returns a function that gives the latest, if any.
 * @param {ComfyNode} node @param {() => void} [onNew]
 * @returns {() => unknown}
 */
export function follow(node, onNew = () => {}) {
  listeners.set(node, onNew);
  const { onExecuted } = node;
  node.onExecuted = (output) => {
    onExecuted?.call(node, output);
    receive(node, output);
  };
  return () => latest.get(nameOf(node)) ?? recall(localStorage, nameOf(node));
}

/** Hand out the outputs that ComfyUI holds for a workflow, as when it opens one from the job history.
 * @param {Graph} root @param {Record<string, Output>} outputs */
export function deliver(root, outputs) {
  for (const node of nodesIn(root)) {
    receive(node, outputs[node.graph === root ? node.id : `${node.graph?.id}:${node.id}`]);
  }
}

/**
 * Take an output straight from the server's event. ComfyUI drops those of a tab that is not open, and those of a cached
 * run that ends before the page has learnt its id.
 * @param {App} app @param {Executed} event
 */
export function collect(app, { prompt_id, display_node, output }) {
  const part = ourPart(output);
  if (!part) return;
  // One at a time, so that the last run's output is the one that stays.
  collecting = collecting
    .then(async () => {
      const job = await (await app.api.fetchApi(`/jobs/${encodeURIComponent(prompt_id)}`)).json();
      if (!job.workflow_id) return;
      keep(`${job.workflow_id} ${display_node.split(":").at(-1)}`, part);
      for (const node of nodesIn(app.rootGraph)) listeners.get(node)?.();
    })
    .catch((error) => console.warn("PhysEdit could not match an output to its workflow.", error));
}

/** @param {ComfyNode} node @param {Output | undefined} output */
function receive(node, output) {
  const [name, part] = [nameOf(node), ourPart(output)];
  if (!part || told.get(name) === JSON.stringify(part)) return;
  told.set(name, JSON.stringify(part));
  keep(name, part);
  listeners.get(node)?.();
}

/** @param {string} name @param {unknown} part */
function keep(name, part) {
  latest.set(name, part);
  remember(localStorage, name, part);
}
