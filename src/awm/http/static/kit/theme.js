// Light, dark, or as the system says. The choice is shared by all pages of one origin.

import { fill, h } from "./dom.js";
import { icon } from "./icons.js";
import { saved } from "./storage.js";

const THEMES = /** @type {const} */ ([
  { name: null, label: "automatic", icon: "system" },
  { name: "light", label: "light", icon: "sun" },
  { name: "dark", label: "dark", icon: "moon" },
]);

const chosen = saved("awm.theme");
const position = () =>
  Math.max(
    0,
    THEMES.findIndex(({ name }) => name === chosen.get()),
  );

function apply() {
  document.documentElement.dataset.theme = THEMES[position()].name ?? "";
}

apply();

export function themeSwitch() {
  const made = h("button", { type: "button", class: "button quiet icon-only", onclick: next });

  function next() {
    chosen.set(THEMES[(position() + 1) % THEMES.length].name);
    apply();
    draw();
  }

  function draw() {
    const theme = THEMES[position()];
    made.title = made.ariaLabel = `Theme: ${theme.label}`;
    return fill(made, icon(theme.icon));
  }

  return draw();
}
