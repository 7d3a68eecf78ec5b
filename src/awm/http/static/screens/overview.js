// What Ask shows before there is a question: the latest memories, the pinned ones, and how many there are.

import { agentPath, get, post } from "../api.js";
import { button, card, deferred, empty, facts, list, notice, withCode } from "../kit/components.js";
import { h } from "../kit/dom.js";
import { day, number } from "../kit/format.js";
import { preview, summary, title } from "../parts/engrams.js";

/** @import { Engram } from "../types.js" */

const PAGE = 20;

/**
 * @param {Date | null} asOf
 * @param {AbortSignal} signal
 */
export async function overview(asOf, signal) {
  const beside = h(
    "div",
    { class: "stack" },
    card(
      { title: "Pinned", aside: "Opens every conversation" },
      deferred(() => pinned(signal)),
    ),
    card(
      { title: "Stored" },
      deferred(() => counts(signal)),
    ),
  );
  const hint = asOf && notice("info", `Ask a question to see what was true on ${day(asOf)}.`);
  return h(
    "div",
    { class: "columns" },
    h("div", { class: "stack" }, hint, card({ title: "Latest" }, await latest(signal))),
    beside,
  );
}

/** @param {AbortSignal} signal */
async function latest(signal) {
  const items = list([]);
  const more = h("div", { class: "more" }, button("Show more", showMore, { kind: "quiet" }));

  async function load() {
    const wanted = { statuses: ["current"], sortBy: "createdAt", limit: PAGE + 1, offset: items.childElementCount };
    /** @type {Engram[]} */
    const found = (await post("memory/search", wanted, signal)).results;
    const added = found.slice(0, PAGE).map((engram) => h("li", {}, summary(engram)));
    items.append(...added);
    more.hidden = found.length <= PAGE;
    return added;
  }

  async function showMore() {
    (await load())[0]?.querySelector("a")?.focus();
  }

  if ((await load()).length) return [items, more];
  const text = withCode("They appear as your agents work. To start from what the project has, run `awm init`.");
  return empty({ icon: "memory", title: "No memories here yet", text, heading: "h3" });
}

/** @param {AbortSignal} signal */
async function pinned(signal) {
  /** @type {Engram[]} */
  const found = (await get("memory/pins", {}, signal)).results;
  if (!found.length)
    return h("p", { class: "padded small faint" }, "Nothing is pinned. Pin a rule that agents must always know.");
  return list(found.map((engram) => h("div", { class: "entry small" }, h("h3", {}, title(engram)), preview(engram))));
}

/** @param {AbortSignal} signal */
async function counts(signal) {
  const { engrams } = await get(`agent/${agentPath()}/stats`, {}, signal);
  const some = (/** @type {number} */ count) => count > 0 && number(count);
  return h(
    "div",
    { class: "padded tally" },
    facts([
      ["Active", number(engrams.active)],
      ["Staged", some(engrams.staging)],
      ["Fading", some(engrams.fading)],
      ["Archived", some(engrams.archived)],
      ["Superseded", some(engrams.superseded)],
      ["Retracted", some(engrams.retracted)],
    ]),
  );
}
