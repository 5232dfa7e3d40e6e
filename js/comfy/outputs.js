/** Following what a node's runs send to the page. */

import { recall, remember } from "./memory.js";

/** @import { ComfyNode, Graph, Output } from "./host.js" */

/** @type {WeakMap<ComfyNode, (output: Output) => void>} */
const receivers = new WeakMap();

/**
 * Call `onNew` whenever the node sends something under `key`. Returns a function that gives the latest, if any.
 * @param {ComfyNode} node @param {string} key @param {() => void} [onNew]
 * @returns {() => unknown}
 */
export function follow(node, key, onNew) {
  const name = () => `${node.graph?.rootGraph.id} ${node.id} ${key}`;
  /** @type {unknown} */
  let latest;
  /** @param {Output} output */
  function receive(output) {
    if (!output?.[key]?.length) return;
    latest = output[key];
    remember(localStorage, name(), latest);
    onNew?.();
  }
  receivers.set(node, receive);
  const { onExecuted } = node;
  node.onExecuted = (output) => {
    onExecuted?.call(node, output);
    receive(output);
  };
  return () => latest ?? recall(localStorage, name());
}

/** Hand out outputs that came by another way: from the job history, or while another tab was open.
 * @param {Graph} root @param {Record<string, Output>} outputs */
export function deliver(root, outputs) {
  for (const graph of [root, ...root.subgraphs.values()]) {
    for (const node of graph.nodes) receivers.get(node)?.(outputs[graph === root ? node.id : `${graph.id}:${node.id}`]);
  }
}
