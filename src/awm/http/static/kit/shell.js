// The frame around every screen.

import { button } from "./components.js";
import { fill, h } from "./dom.js";
import { icon } from "./icons.js";
import { here } from "./router.js";
import { themeSwitch } from "./theme.js";

/** @import { Child } from "./dom.js" */
/** @import { IconName } from "./icons.js" */
/**
 * @typedef {object} Place
 * @property {string} label
 * @property {IconName} icon
 * @property {string} href A route such as #/runs, or another app's relative URL.
 * @property {string[]} [also] Other routes on which it is the current one.
 * @property {string} [key]
 */

/**
 * @param {string} name
 * @param {IconName} mark
 */
export function brand(name, mark) {
  return h(
    "div",
    { class: "brand" },
    h("span", { class: "brand-mark" }, icon(mark)),
    h("span", { class: "brand-name" }, name),
  );
}

/**
 * `extra` stands under the name and `foot` beside the theme switch. A phone has room for about six places.
 * @param {{name: string, mark: IconName, places: Place[], extra?: Child, foot?: Child}} parts
 */
export function shell({ name, mark, places, extra, foot }) {
  const outlet = h("main", { class: "main", tabindex: -1 });
  const entries = places.map((place) => {
    const count = h("span", { class: "count" });
    const link = h("a", { href: place.href, "aria-keyshortcuts": place.key }, icon(place.icon), place.label, count);
    return { ...place, count, link };
  });
  const skip = button("Skip to the content", () => outlet.focus());
  skip.classList.add("skip");
  const sidebar = h(
    "header",
    { class: "sidebar" },
    skip,
    brand(name, mark),
    h("div", { class: "sidebar-extra" }, extra),
    h(
      "nav",
      { class: "nav", "aria-label": "Main" },
      entries.map(({ link }) => link),
    ),
    h("div", { class: "sidebar-foot" }, themeSwitch(), foot),
  );

  function markCurrent() {
    const path = `#${here().path}`;
    for (const { href, also = [], link } of entries) {
      link.ariaCurrent = [href, ...also].some((each) => path === each || path.startsWith(`${each}/`)) ? "page" : null;
    }
  }

  addEventListener("hashchange", markCurrent);
  markCurrent();
  return {
    element: h("div", { class: "shell" }, sidebar, outlet),
    outlet,
    /**
     * Shows how many things wait at a place.
     * @param {string} href
     * @param {number} count
     */
    setCount(href, count) {
      const entry = entries.find((each) => each.href === href);
      if (entry) fill(entry.count, count > 99 ? "99+" : count || null);
    },
  };
}
