import assert from "node:assert/strict";
import { beforeEach, test } from "node:test";

import { CAPACITY, recall, remember } from "../../js/comfy/memory.js";

beforeEach(() => sessionStorage.clear());

test("the outputs that were used least lately make room", () => {
  for (let node = 0; node < CAPACITY; node++) remember(sessionStorage, `node ${node}`, node);
  remember(sessionStorage, "node 0", "again");
  remember(sessionStorage, "one more", "new");
  const kept = ["node 0", "node 1", "node 2", "one more"].map((name) => recall(sessionStorage, name));
  assert.deepEqual(kept, ["again", undefined, 2, "new"]);
});

test("a full storage does not pass an old output off as the latest", () => {
  remember(sessionStorage, "node", "old");
  remember(sessionStorage, "node", "x".repeat(11 * 2 ** 20));
  assert.equal(recall(sessionStorage, "node"), undefined);
});
