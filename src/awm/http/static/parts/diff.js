// The words that differ between two texts, by their longest common subsequence.

import { h } from "../kit/dom.js";

/** @typedef {{kind: "same" | "del" | "ins", text: string}} Part */

// Past this, the middle of the texts is shown as replaced whole, and the page stays quick.
const MAX_CELLS = 2_000_000;
const WORDS = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]|[\p{L}\p{N}\p{M}_]+|\s+|\S/gu;

/**
 * @param {string} before
 * @param {string} after
 * @returns {Part[]}
 */
export function diff(before, after) {
  const [old, next] = [before, after].map((text) => Array.from(text.match(WORDS) ?? []));
  const shorter = Math.min(old.length, next.length);
  let [head, tail] = [0, 0];
  while (head < shorter && old[head] === next[head]) head++;
  while (tail < shorter - head && old.at(-1 - tail) === next.at(-1 - tail)) tail++;
  return grouped([
    { kind: "same", text: old.slice(0, head).join("") },
    ...aligned(old.slice(head, old.length - tail), next.slice(head, next.length - tail)),
    { kind: "same", text: old.slice(old.length - tail).join("") },
  ]);
}

/**
 * @param {Part[]} parts
 * @param {"del" | "ins"} [without] Leaves one side out, to set two texts side by side.
 */
export function marked(parts, without) {
  const shown = parts.filter(({ kind }) => kind !== without);
  return h(
    "p",
    { class: "diff verbatim" },
    shown.map(({ kind, text }) => (kind === "same" ? text : h(kind, {}, text))),
  );
}

/**
 * @param {string[]} old
 * @param {string[]} next
 * @returns {Part[]}
 */
function aligned(old, next) {
  if (old.length * next.length > MAX_CELLS) {
    return [
      { kind: "del", text: old.join("") },
      { kind: "ins", text: next.join("") },
    ];
  }
  // How many words the rest of the one has in common with the rest of the other.
  const common = Array.from({ length: old.length + 1 }, () => new Uint16Array(next.length + 1));
  for (let i = old.length - 1; i >= 0; i--) {
    for (let j = next.length - 1; j >= 0; j--) {
      common[i][j] = old[i] === next[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }
  /** @type {Part[]} */
  const parts = [];
  for (let i = 0, j = 0; i < old.length || j < next.length; ) {
    if (old[i] === next[j]) {
      parts.push({ kind: "same", text: old[i++] });
      j++;
    } else if (j === next.length || (i < old.length && common[i + 1][j] >= common[i][j + 1])) {
      parts.push({ kind: "del", text: old[i++] });
    } else {
      parts.push({ kind: "ins", text: next[j++] });
    }
  }
  return parts;
}

/**
 * Changes that only a space lies between read better as one.
 * @param {Part[]} parts
 */
function grouped(parts) {
  /** @type {Part[]} */
  const groups = [];
  const run = { same: "", del: "", ins: "" };
  const flush = (/** @type {Part["kind"][]} */ ...kinds) => {
    for (const kind of kinds) {
      if (run[kind]) groups.push({ kind, text: run[kind] });
      run[kind] = "";
    }
  };
  for (const { kind, text } of parts) {
    if (kind !== "same" && run.same === " " && run.del && run.ins) {
      Object.assign(run, { same: "", del: `${run.del} `, ins: `${run.ins} ` });
    } else if (kind !== "same" && run.same) {
      flush("del", "ins", "same");
    }
    run[kind] += text;
  }
  flush("del", "ins", "same");
  return groups;
}
