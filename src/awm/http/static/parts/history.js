// Every version of a fact, newest first, each as a diff against the one that it replaced.

import { badge } from "../kit/components.js";
import { h } from "../kit/dom.js";
import { day, plural, time } from "../kit/format.js";
import { toMemory } from "../session.js";
import { diff, marked } from "./diff.js";
import { ORIGINS, shortened } from "./engrams.js";

/** @import { Engram, Revision } from "../types.js" */

const SHOWN_CHARS = 20_000;

/**
 * @param {string} shownId
 * @param {{versions: Engram[], revisions: Revision[]}} history
 */
export function timeline(shownId, { versions, revisions }) {
  const steps = versions.toReversed().map((version) => {
    const before = versions.findLast(({ supersededBy, retractedBy }) => (supersededBy ?? retractedBy) === version.id);
    const wordings = revisions.filter(
      ({ engramId, content }) => engramId === version.id && content !== version.content,
    );
    return step(version, before, wordings, version.id === shownId);
  });
  return h("ol", { class: "timeline padded" }, steps);
}

/**
 * @param {Engram} version
 * @param {Engram | undefined} before
 * @param {Revision[]} wordings
 * @param {boolean} shown
 */
function step(version, before, wordings, shown) {
  const text = shortened(version.content, SHOWN_CHARS);
  const what = happening(version, before);
  const retitled = before && before.concept !== version.concept && !before.retractedBy;
  const head = h(
    "div",
    { class: "row" },
    h("strong", {}, shown ? what : h("a", { class: "title", href: toMemory(version.id) }, what)),
    h(
      "span",
      { class: "byline" },
      time(what === "Edited" ? version.recordedAt : version.createdAt),
      h("span", {}, ORIGINS[version.origin]),
    ),
    version.status === "current" && badge("Current", "good"),
    version.status === "retracted" && badge("Retracted", "bad"),
  );
  return h(
    "li",
    { class: "stack tight", "aria-current": shown && "true" },
    head,
    retitled && h("strong", {}, marked(diff(before.concept, version.concept))),
    marked(diff(before ? shortened(before.content, SHOWN_CHARS) : text, text)),
    before?.retiredReason && h("p", { class: "small faint verbatim" }, `Reason: ${before.retiredReason}`),
    wordings.length > 0 && restatements(wordings),
  );
}

/**
 * @param {Engram} version
 * @param {Engram | undefined} before
 */
function happening(version, before) {
  if (!before) return "First stored";
  if (before.retractedBy) return "Corrected";
  return before.createdAt === version.createdAt ? "Edited" : "Changed";
}

/** @param {Revision[]} wordings */
function restatements(wordings) {
  const lines = wordings.map(({ content, recordedAt }) =>
    h(
      "p",
      { class: "verbatim" },
      h("span", { class: "faint" }, `${day(recordedAt)}: `),
      shortened(content, SHOWN_CHARS),
    ),
  );
  return h("details", { class: "small soft" }, h("summary", {}, plural(wordings.length, "other wording")), lines);
}
