// The list of shortcuts.

import { button } from "../kit/components.js";
import { dialog } from "../kit/dialog.js";
import { h } from "../kit/dom.js";
import { shortcutsOff } from "../kit/keys.js";

/** @type {[string[], string][]} */
const SHORTCUTS = [
  [["1", "2", "3", "4"], "Ask, Review, Activity, Tasks"],
  [["/"], "Go to the question"],
  [["Esc"], "Clear it, and then leave it"],
  [["↓", "↑"], "Move through the results"],
  [["E", "S", "P"], "Edit, supersede or pin a memory"],
  [["Y", "N"], "Answer a review"],
  [["J", "K"], "The next or the previous review"],
];

export function helpButton() {
  const made = button("Keyboard shortcuts", show, { kind: "quiet", icon: "help", iconOnly: true, key: "?" });
  made.classList.add("wide-only");
  return made;
}

function show() {
  const rows = SHORTCUTS.map(([keys, effect]) => [
    h(
      "dt",
      { class: "row" },
      keys.map((each) => h("kbd", {}, each)),
    ),
    h("dd", {}, effect),
  ]);
  const toggle = h("input", { type: "checkbox", checked: !shortcutsOff.get() });
  toggle.addEventListener("change", () => shortcutsOff.set(toggle.checked ? null : "1"));
  return dialog({
    title: "Keyboard shortcuts",
    fields: [h("dl", { class: "facts" }, rows), h("label", { class: "check" }, toggle, "Use single-key shortcuts")],
  });
}
