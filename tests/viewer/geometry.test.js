import assert from "node:assert/strict";
import { test } from "node:test";

import { fittingScale, place, pointIn, visiblePart } from "../../js/viewer/geometry.js";

const stage = { width: 400, height: 300 };
const photo = { width: 1000, height: 500 };

test("a picture of any size is fitted whole and centred", () => {
  const fitted = (picture) => place(picture, stage, fittingScale(picture, stage), { x: 0, y: 1 });
  assert.deepEqual(fitted(photo), { left: 0, top: 50, width: 400, height: 200 });
  assert.deepEqual(fitted({ width: 96, height: 96 }), { left: 50, top: 0, width: 300, height: 300 });
});

test("a zoom puts the chosen point in the middle", () => {
  const centre = { x: 0.3, y: 0.6 };
  assert.deepEqual(pointIn(place(photo, stage, 1, centre), { x: 200, y: 150 }), centre);
});

test("a zoom into a corner leaves no gap", () => {
  const box = place(photo, stage, 1, { x: 1, y: 0 });
  assert.deepEqual(box, { left: -600, top: 0, ...photo });
  assert.deepEqual(visiblePart(box, stage), { left: 0, top: 0, ...stage });
});
