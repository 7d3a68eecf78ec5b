// The log of what was put in front of a model, by conversation.

import { agentPath, get } from "../api.js";
import { badge, button, card, empty, list, withCode } from "../kit/components.js";
import { fill, h } from "../kit/dom.js";
import { moment, percent, plural, time } from "../kit/format.js";
import { to, toMemory } from "../session.js";
import { shortened } from "./engrams.js";

/** @import { Priming } from "../types.js" */

const PAGE = 30;

const OCCASIONS = {
  start: "The conversation opened",
  prompt: "A prompt, whose text was not kept",
  tool: "A tool was about to run",
  failure: "A command failed",
  compaction: "The context was compacted",
};

/** @type {Record<string, string>} What is shown that is no memory. */
const OTHER_LINES = { turn: "An earlier turn", fix: "The fix from last time", request: "A request to save a note" };

/**
 * @param {string | null} sessionId Only this one.
 * @param {AbortSignal} signal
 */
export async function conversations(sessionId, signal) {
  const holder = h("div", { class: "stack" });

  /** @param {number} limit */
  async function load(limit) {
    /** @type {Priming[]} */
    const primings = (await get(`agent/${agentPath()}/primings`, { sessionId, limit }, signal)).primings;
    const cards = [...Map.groupBy(primings, (each) => each.sessionId)].map(([id, turns]) =>
      conversation(id, turns, !sessionId),
    );
    const more =
      primings.length === limit &&
      h(
        "div",
        { class: "row end" },
        button("Show earlier ones", () => load(limit * 2)),
      );
    const text = withCode("After `awm setup`, each prompt shows up here with the memories that it was given.");
    fill(
      holder,
      cards.length
        ? cards
        : h("div", { class: "card" }, empty({ icon: "chat", title: "No conversation is logged", text })),
      more,
    );
  }

  await load(PAGE);
  return holder;
}

/**
 * @param {string} id
 * @param {Priming[]} turns Newest first.
 * @param {boolean} linked
 */
function conversation(id, turns, linked) {
  const tokens = turns.reduce((sum, turn) => sum + turn.tokens, 0);
  const name = h("code", { title: id }, shortened(id, 12));
  const aside = [
    h("span", { class: "numeric" }, plural(tokens, "token")),
    !linked ? name : h("a", { class: "conversation", href: to("/activity", { conversation: id }) }, name),
  ];
  return card({ title: moment(turns[turns.length - 1].at), aside }, list(turns.toReversed().map(turn)));
}

/** @param {Priming} priming */
function turn({ at, occasion, prompt, tokens, shown, used, captured }) {
  const said =
    occasion === "prompt" && prompt
      ? h("p", { class: "verbatim clamp" }, shortened(prompt))
      : h("p", { class: "soft" }, OCCASIONS[occasion]);
  const given = shown.map(({ engramId, kind, concept, why, confidence }) =>
    h(
      "div",
      { class: "given small" },
      concept
        ? h("a", { class: "title truncate", href: toMemory(engramId) }, shortened(concept, 120))
        : h("span", { class: "faint" }, OTHER_LINES[kind] ?? "A memory in another workspace"),
      h(
        "span",
        { class: "faint truncate grow wide-only" },
        occasion === "prompt" ? `${percent(confidence)} · ${why}` : why,
      ),
      !(kind in OTHER_LINES) &&
        (used
          ? used.includes(engramId)
            ? badge("Used", "good", "check")
            : badge("Not used")
          : occasion === "prompt" && badge("No answer yet")),
    ),
  );
  const cost =
    occasion !== "compaction" && h("span", {}, tokens ? `${plural(tokens, "token")} added` : "Nothing added");
  const kept = captured.length > 0 && h("a", { href: toMemory(captured[0]) }, `${captured.length} captured`);
  return h("div", { class: "entry" }, said, given, h("div", { class: "byline" }, time(at), cost, kept));
}
