// A bar chart, in plain elements so that it fits any width and its text keeps its size.

import { card } from "../kit/components.js";
import { fill, h } from "../kit/dom.js";
import { compact } from "../kit/format.js";

/** @typedef {{label: string, value: number, inner?: number, text: string}} Bar `inner` is a part of `value`. */

/**
 * @param {string} title
 * @param {string} overall Shown until a bar is pointed at.
 * @param {Bar[]} bars
 */
export function chart(title, overall, bars) {
  const top = ceiling(Math.max(...bars.map(({ value }) => value)));
  const readout = h("span", { class: "numeric" }, overall);
  const columns = bars.map(({ label, value, inner, text }) =>
    h(
      "div",
      { class: "bar", onpointerenter: () => fill(readout, `${label}: ${text}`) },
      value > 0 && h("i", { class: inner !== undefined && "pale", style: { "--share": String(value / top) } }),
      !!inner && h("i", { style: { "--share": String(inner / top) } }),
    ),
  );
  const labels = [bars[0], bars[bars.length >> 1], bars[bars.length - 1]].map(({ label }) => h("span", {}, label));
  const plot = h(
    "div",
    {
      class: "chart padded numeric",
      role: "img",
      "aria-label": `${title}: ${overall}. The table below has the numbers.`,
    },
    h(
      "div",
      { class: "chart-scale" },
      [top, top / 2, 0].map((tick) => h("span", {}, compact(tick))),
    ),
    h("div", { class: "chart-bars", onpointerleave: () => fill(readout, overall) }, columns),
    h("div", { class: "chart-axis" }, labels),
  );
  return card({ title, aside: readout }, plot);
}

/**
 * A round number whose half is whole, too.
 * @param {number} most
 */
function ceiling(most) {
  const magnitude = 10 ** Math.floor(Math.log10(Math.max(most, 2)));
  return [2, 4, 6, 8, 10].map((step) => step * magnitude).find((each) => each >= most) ?? most;
}
