/**
 * Each node's latest output, kept in the browser so that it outlives a reload.
 *
 * Kept in the workflow instead, it would travel to everyone the workflow is shared with, and let a stranger's
 * workflow name addresses for the viewer to fetch.
 */

const KEY = "PhysEdit.outputs";
export const CAPACITY = 100;

/** @param {Storage} storage @returns {[string, unknown][]} */
const read = (storage) => JSON.parse(storage.getItem(KEY) ?? "[]");

/** @param {Storage} storage @param {string} name */
export const recall = (storage, name) => new Map(read(storage)).get(name);

/** @param {Storage} storage @param {string} name @param {unknown} value */
export function remember(storage, name, value) {
  const others = read(storage).filter(([other]) => other !== name);
  try {
    storage.setItem(KEY, JSON.stringify([...others, [name, value]].slice(-CAPACITY)));
  } catch {
    // ComfyUI's own drafts can fill the storage. The old outputs go too, lest a reload show them as the latest.
    storage.removeItem(KEY);
  }
}
