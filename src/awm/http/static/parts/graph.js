// A memory in the middle, and its neighbours on both sides. A stronger tie is a thicker line.

import { h, svg } from "../kit/dom.js";
import { icon } from "../kit/icons.js";
import { toMemory } from "../session.js";
import { shortened } from "./engrams.js";

/** @import { Neighbour } from "../types.js" */

/** @type {Record<string, string>} */
const TIES = {
  hebbian: "Used together",
  connection: "Similar",
  causal: "Cause or version",
  temporal: "Written nearby",
  invalidation: "Correction",
  bridge: "Related topic",
};

/** @param {Neighbour[]} neighbours */
export function graph(neighbours) {
  const [left, right] = [1, 0].map((side) => neighbours.filter((_, position) => position % 2 === side));
  const lines = svg(
    "svg",
    { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" },
    curves(left, 0),
    curves(right, 100),
  );
  const middle = h(
    "div",
    { class: "graph-middle" },
    lines,
    h("span", { class: "graph-self", title: "This memory" }, icon("memory")),
  );
  return h("div", { class: "graph padded" }, column(left), middle, column(right));
}

/** @param {Neighbour[]} side */
function column(side) {
  const nodes = side.map(({ engram, type }) =>
    h(
      "a",
      { class: "graph-node", href: toMemory(engram.id), title: shortened(engram.content, 200) },
      h("span", { class: "truncate" }, shortened(engram.concept, 80)),
      h("span", { class: "truncate faint" }, engram.status === "current" ? TIES[type] : "Retired"),
    ),
  );
  return h("div", { class: "graph-side" }, nodes);
}

/**
 * @param {Neighbour[]} side
 * @param {number} x
 */
function curves(side, x) {
  return side.map(({ weight }, position) => {
    const [y, bend] = [((position + 0.5) / side.length) * 100, (50 + x) / 2];
    return svg("path", {
      d: `M50 50C${bend} 50 ${bend} ${y} ${x} ${y}`,
      "stroke-width": 1 + 1.5 * Math.min(weight, 1),
    });
  });
}
