// The hive: who works on what, what is locked, and what was found. It follows the server while it is open.

import { call } from "../api.js";
import { badge, card, empty, figures, list, notice, page, table } from "../kit/components.js";
import { fill, h } from "../kit/dom.js";
import { number, time } from "../kit/format.js";
import { isAbort, messageOf } from "../kit/request.js";
import { shortened } from "../parts/engrams.js";

/** @import { Tone } from "../kit/components.js" */
/** @typedef {{name: string, role: string, status: string, alive: boolean, lastSeen: string, workspace: string | null}} Worker */
/** @typedef {{task: string, status: string, priority: number, agent_name: string | null, created_at: string}} Assignment */
/** @typedef {{file_path: string, agent_name: string, locked_at: string}} Lock */
/** @typedef {{severity: string, description: string, file_path: string | null, line_number: number | null, agent_name: string}} Finding */
/** @typedef {{command: string, reason: string | null}} Command */
/** @typedef {{workers: Worker[], assignments: Assignment[], locks: Lock[], findings: Finding[], commands: Command[], stats: Record<string, number>}} State */

const EVERY_MS = 5000;
const LIMIT = 50;

/** @type {Record<string, Tone>} */
const TONES = {
  working: "accent",
  in_progress: "accent",
  assigned: "info",
  completed: "good",
  blocked: "warn",
  silent: "warn",
  warn: "warn",
  failed: "bad",
  error: "bad",
  critical: "bad",
};

/** @type {import("../kit/router.js").Screen} */
export async function hive({ signal }) {
  const [body, trouble] = [h("div", { class: "stack" }), h("div", { role: "status", hidden: true })];
  let shown = "";

  async function update() {
    const state = await load(signal);
    const content = h("div", { class: "stack" }, draw(state));
    // Drawing takes the focus and the selection away, so it is done only when the words change.
    if (content.textContent !== shown) fill(body, content);
    shown = content.textContent ?? "";
  }

  async function follow() {
    try {
      if (!document.hidden) await update();
      trouble.hidden = true;
    } catch (error) {
      if (isAbort(error)) return;
      fill(trouble, notice("bad", `This is no longer up to date. ${messageOf(error)}`)).hidden = false;
    }
    if (!signal.aborted) setTimeout(follow, EVERY_MS);
  }

  await update();
  setTimeout(follow, EVERY_MS);
  return page(
    { title: "Hive", lead: "The workers that share this server, and what they hand each other." },
    trouble,
    body,
  );
}

/**
 * @param {AbortSignal} signal
 * @returns {Promise<State>}
 */
async function load(signal) {
  const paths = ["status", "workers", `assignments?limit=${LIMIT}`, `findings?status=open&limit=${LIMIT}`, "command"];
  const [{ locks, stats }, { workers }, { assignments }, { findings }, { commands = [] }] = await Promise.all(
    paths.map((path) => call(path, { signal })),
  );
  return { workers, assignments, locks, findings, commands, stats };
}

/** @param {State} state */
function draw({ workers, assignments, locks, findings, commands, stats }) {
  const orders = commands.map(({ command, reason }) =>
    notice("warn", h("strong", {}, `${words(command)} is in force. `), reason),
  );
  if (!workers.length && !assignments.length) {
    const text = "A worker shows up here as soon as it checks in.";
    return [...orders, h("div", { class: "card" }, empty({ icon: "hive", title: "The hive is on, and empty", text }))];
  }
  const staff = workers.map(({ name, role, status, alive, lastSeen, workspace }) => [
    h("strong", {}, name),
    mark(alive || status === "dead" ? status : "silent"),
    words(role),
    workspace ?? "–",
    when(lastSeen),
  ]);
  const work = assignments.map(({ task, status, agent_name, priority, created_at }) => [
    h("div", { class: "long" }, shortened(task, 200)),
    mark(status),
    agent_name ?? "–",
    priority,
    when(created_at),
  ]);
  return [
    ...orders,
    figures([
      ["Workers", number(stats.alive_agents)],
      ["Under way", number(stats.active_tasks)],
      ["Waiting", number(stats.pending_tasks)],
      ["Open findings", number(stats.open_findings)],
    ]),
    card(
      { title: "Workers" },
      staff.length
        ? table("Workers", ["Name", "State", "Role", "Workspace", "Last seen"], staff)
        : none("Nobody is checked in."),
    ),
    card(
      { title: "Assignments" },
      work.length
        ? table("Assignments", ["Task", "State", "Worker", "Priority", "Made"], work)
        : none("Nothing was assigned."),
    ),
    h(
      "div",
      { class: "grid" },
      card({ title: "Findings" }, findings.length ? list(findings.map(finding)) : none("No finding is open.")),
      card({ title: "Locks" }, locks.length ? list(locks.map(lock)) : none("No file is locked.")),
    ),
  ];
}

/** @param {Finding} finding */
function finding({ severity, description, file_path, line_number, agent_name }) {
  const place = file_path && h("span", {}, line_number ? `${file_path}:${line_number}` : file_path);
  const by = h("div", { class: "byline" }, h("span", {}, agent_name), place, mark(severity));
  return h("div", { class: "entry" }, h("p", { class: "verbatim" }, shortened(description)), by);
}

/** @param {Lock} lock */
function lock({ file_path, agent_name, locked_at }) {
  return h(
    "div",
    { class: "entry" },
    h("div", { class: "anchor" }, h("strong", {}, file_path)),
    h("div", { class: "byline" }, h("span", {}, agent_name), when(locked_at)),
  );
}

/** @param {string} name Such as BUILD_FREEZE. */
function words(name) {
  return name[0].toUpperCase() + name.slice(1).toLowerCase().replace(/[_-]/g, " ");
}

/** @param {string} state */
function mark(state) {
  return badge(words(state), TONES[state]);
}

/** @param {string} stamp The hive's times are in UTC, and do not say so. */
function when(stamp) {
  return time(stamp.endsWith("Z") ? stamp : `${stamp.replace(" ", "T")}Z`);
}

/** @param {string} text */
function none(text) {
  return h("p", { class: "padded small faint" }, text);
}
