import assert from "node:assert/strict";
import { test } from "node:test";

import { explain, OUTCOMES, provenance, standing } from "../../js/viewer/model.js";

const judged = (outcomes, settings = {}) => ({
  states: [{ verdicts: [] }, { verdicts: outcomes.map((outcome) => outcome && { outcome }) }],
  settings,
});

test("a result passes only if every check does", () => {
  assert.deepEqual(standing(judged(["pass", "pass"])), { outcome: "pass", text: "2 of 2 passed" });
  assert.deepEqual(standing(judged(["pass", "unknown"])), { outcome: "unknown", text: "1 of 2 passed" });
  assert.equal(standing(judged(["pass", null])).outcome, "unknown");
  assert.equal(standing(judged(["unknown", "fail"])).outcome, "fail");
});

test("an untouched picture fails whatever the judge says", () => {
  assert.deepEqual(standing(judged(["pass"], { flaw: "unchanged" })), { outcome: "fail", text: "Nothing changed" });
});

test("a result that nobody judged has no standing", () => {
  assert.equal(standing(judged([])), null);
  assert.equal(standing(judged([null, null])), null);
});

test("each outcome has its own sign and word", () => {
  assert.equal(new Set(Object.values(OUTCOMES).flatMap(Object.values)).size, 6);
});

test("a verdict is explained by its evidence", () => {
  assert.equal(explain({ outcome: "pass", p_yes: 0, reply: "No" }), "Passes, p(yes) 0.00, reply “No”");
  assert.equal(explain({ outcome: "unknown", p_yes: null, reply: "" }), "Unknown");
  assert.equal(explain(null), "Not checked");
});

test("only the settings that were recorded are named", () => {
  assert.equal(provenance({ settings: { model: "demo", seed: "0" } }), "demo · seed 0");
});
