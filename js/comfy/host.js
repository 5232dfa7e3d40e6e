/** The parts of ComfyUI's frontend that the pack uses. Types only. */

/**
 * @typedef {Record<string, unknown[] | undefined>} Output A node's `ui` output.
 * @typedef {{prompt_id: string, display_node: string, output: Output | null}} Executed
 *
 * @typedef {object} Widget
 * @property {string} name
 * @property {string} type
 * @property {unknown} value
 * @property {{getMaxHeight?: () => number}} options
 * @property {boolean} [serialize]
 * @property {(value: unknown) => void} [callback]
 *
 * @typedef {object} Graph
 * @property {string} id
 * @property {Graph} rootGraph
 * @property {ComfyNode[]} nodes
 * @property {Map<string, Graph>} subgraphs
 *
 * @typedef {object} ComfyNode
 * @property {number | string} id
 * @property {string} comfyClass
 * @property {Graph | null} graph
 * @property {Widget[]} widgets
 * @property {[number, number]} size
 * @property {(size: [number, number]) => void} setSize
 * @property {(output: Output) => void} [onExecuted]
 * @property {(type: string, name: string, value: unknown, press: () => void, options: object) => Widget} addWidget
 * @property {(name: string, type: string, element: HTMLElement, options: object) => Widget} addDOMWidget
 *
 * @typedef {object} App
 * @property {Graph} rootGraph
 * @property {{fetchApi(route: string): Promise<Response>}} api
 * @property {{emitBeforeChange(): void, emitAfterChange(): void}} canvas
 * @property {{toast: {add(message: object): void}}} extensionManager
 */

export {};
