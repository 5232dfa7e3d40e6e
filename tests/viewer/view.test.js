import assert from "node:assert/strict";
import { test } from "node:test";

import { actionFor, advance, goTo, openEdit, wipeTo } from "../../js/viewer/view.js";

const candidate = (states) => ({ states: Array.from({ length: states + 1 }, () => ({ verdicts: [] })) });
const edit = { candidates: [candidate(4), candidate(1)] };
const press = (view, ...keys) => keys.reduce((now, key) => actionFor({ key })(now), view);

test("an edit opens on the best candidate's result, with nothing over it", () => {
  assert.partialDeepStrictEqual(openEdit(edit), { rank: 0, index: 4, against: null, masked: false, zoomed: false });
});

test("the next run keeps the tools, and starts from its own result", () => {
  const before = press(openEdit(edit), "ArrowDown", "b", "m", "z", " ");
  const view = openEdit({ candidates: [candidate(2)] }, before);
  assert.partialDeepStrictEqual(view, {
    rank: 0,
    index: 2,
    playing: false,
    against: "source",
    masked: true,
    zoomed: true,
  });
});

test("stepping stops at both ends", () => {
  assert.equal(press(openEdit(edit), "ArrowRight").index, 4);
  assert.equal(press(openEdit(edit), "Home", "ArrowLeft", "ArrowRight").index, 1);
  assert.equal(press(openEdit(edit), "Home", "End").index, 4);
});

test("playing starts from the source and loops until the user scrubs", () => {
  let view = press(openEdit(edit), " ");
  const seen = Array.from({ length: 6 }, () => (view = advance(view)).index);
  assert.deepEqual(seen, [1, 2, 3, 4, 0, 1]);
  assert.equal(view.playing, true);
  assert.equal(goTo(2)(view).playing, false);
});

test("a shorter rival shows its own result", () => {
  assert.partialDeepStrictEqual(press(openEdit(edit), "ArrowDown", "ArrowDown"), { rank: 1, index: 1 });
});

test("only a rival can be wiped against the best", () => {
  assert.equal(press(openEdit(edit), "b").against, null);
  assert.equal(press(openEdit(edit), "ArrowDown", "b").against, "best");
  assert.equal(press(openEdit(edit), "ArrowDown", "b", "ArrowUp").against, "source");
});

test("dragging turns the wipe on, and a divider pushed off the edge comes back in sight", () => {
  const view = wipeTo(7)(openEdit(edit));
  assert.partialDeepStrictEqual(view, { against: "source", wipe: 1 });
  assert.equal(press(view, "w", "w").wipe, 0.9);
});

test("shift and an arrow pans; caps lock changes nothing; other keys are left to the host", () => {
  assert.deepEqual(actionFor({ key: "ArrowRight", shiftKey: true })(openEdit(edit)).centre, { x: 0.55, y: 0.5 });
  assert.equal(press(openEdit(edit), "M").masked, true);
  for (const key of ["Tab", "Enter", "Escape", "r"]) assert.equal(actionFor({ key }), undefined);
});
