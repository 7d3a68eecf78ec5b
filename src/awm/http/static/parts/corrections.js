// The dialogs that write or change a memory. Each gives the id of the memory to show next, or null if it was cancelled.

import { call, change, post } from "../api.js";
import { field, toast } from "../kit/components.js";
import { dialog } from "../kit/dialog.js";
import { h } from "../kit/dom.js";
import { session } from "../session.js";
import { startOfDay, today } from "./days.js";

/** @import { Form } from "../kit/dialog.js" */
/** @import { Engram } from "../types.js" */

// Only a person's own words may replace a pinned or guarded note.
const origin = "user";

export function writeNote() {
  const shared =
    session.workspace &&
    h(
      "label",
      { class: "check" },
      h("input", { type: "checkbox", name: "shared" }),
      `Share it in ${session.workspace}`,
    );
  const fields = [line("Title", "concept", ""), text("What should be remembered?", "content", ""), shared];
  return ask({ title: "New note", fields, confirm: "Save" }, "Saved.", async ({ concept, content, shared }) => {
    const workspace = shared ? session.workspace : null;
    const { engram } = await post("memory/write", { concept, content, origin, workspace });
    dispatchEvent(new Event("memorychanged"));
    return engram.id;
  });
}

/** @param {Engram} engram */
export function edit(engram) {
  const tags = engram.tags.join(", ");
  const form = {
    title: "Edit",
    text: "For a better wording of the same fact. The old one stays in the history.",
    fields: [
      line("Title", "concept", engram.concept),
      text("Text", "content", engram.content),
      field("Tags", h("input", { class: "input", name: "tags", value: tags }), "Separated by commas."),
    ],
    confirm: "Save",
  };
  return ask(form, "Edited.", async (values) => {
    // A tag may itself hold a comma, so untouched ones are not split again.
    const typed =
      values.tags === tags
        ? engram.tags
        : values.tags
            .split(",")
            .map((tag) => tag.trim())
            .filter(Boolean);
    const version = { ...values, tags: typed, origin, createdAt: engram.createdAt };
    return (await change("memory/revise", engram, version)).engram.id;
  });
}

/** @param {Engram} engram */
export function supersede(engram) {
  const since = h("input", {
    class: "input",
    type: "date",
    name: "since",
    value: today(),
    min: today(engram.createdAt),
    max: today(),
  });
  const form = {
    title: "Supersede",
    text: "For a fact that has changed. Agents get the new one, and the old one still answers for the past.",
    fields: [
      text("What is true now?", "content", engram.content),
      reason("Why did it change?"),
      field("True since", since),
    ],
    confirm: "Supersede",
  };
  return ask(form, "Superseded.", async ({ since, ...values }) => {
    // On the old one's own day, midnight would come before it.
    const start = Math.max(startOfDay(since).getTime(), new Date(engram.createdAt).getTime() + 1);
    const createdAt = since && since !== today() ? new Date(start).toISOString() : null;
    return (await change("memory/revise", engram, { ...values, origin, createdAt })).engram.id;
  });
}

/** @param {Engram} engram */
export function retract(engram) {
  const instead = h("textarea", { class: "input", name: "counterContent" });
  const form = {
    title: "Retract",
    text: "For something that was never true. No agent gets it again, and it stays in the history.",
    fields: [
      reason("Why is it wrong?"),
      // A version that is no longer current cannot get a successor.
      engram.status === "current" &&
        field("What is true instead?", instead, "Optional. It is stored as the correction."),
    ],
    confirm: "Retract",
    danger: true,
  };
  return ask(form, "Retracted.", async (values) => (await withdraw(engram, values)).correctionId ?? engram.id);
}

/**
 * @param {Engram} engram
 * @param {Record<string, string>} details
 */
export function withdraw(engram, details) {
  return change("memory/retract", engram, { ...details, origin }, "targetEngramId");
}

/** @param {Engram} engram */
export function forget(engram) {
  const form = {
    title: "Forget this for good?",
    text: "Its text and its earlier versions are deleted, from the backups too. That cannot be undone.",
    confirm: "Forget",
    danger: true,
  };
  return ask(form, "Forgotten.", async () => {
    await call(`memory/${engram.id}`, {
      method: "DELETE",
      query: { agentId: session.agent, workspace: engram.workspace },
    });
    dispatchEvent(new Event("memorychanged"));
    return engram.id;
  });
}

/**
 * @param {Engram} engram
 * @param {string} workspace
 */
export function share(engram, workspace) {
  const form = {
    title: `Share it in ${workspace}?`,
    text: "Every agent in that workspace can then recall it. Its earlier versions stay private.",
    confirm: "Share",
  };
  return ask(form, "Shared.", async () => (await change("memory/promote", engram, { workspace })).engram.id);
}

/**
 * @param {Form} form
 * @param {string} done
 * @param {(values: Record<string, string>) => Promise<string>} action
 */
async function ask(form, done, action) {
  let saving = /** @type {Promise<string> | null} */ (null);
  await dialog({
    ...form,
    async action(values) {
      saving = action(values);
      try {
        await saving;
      } catch (error) {
        saving = null;
        throw error;
      }
      toast(done);
    },
  });
  // Closing the dialog does not call back a request that is under way.
  return saving;
}

/** @type {(label: string, name: string, value: string) => HTMLElement} */
const line = (label, name, value) =>
  field(label, h("input", { class: "input", name, value, required: true, autocomplete: "off" }));

/** @type {(label: string, name: string, value: string) => HTMLElement} */
const text = (label, name, value) => field(label, h("textarea", { class: "input", name, required: true }, value));

/** @type {(label: string) => HTMLElement} */
const reason = (label) =>
  field(label, h("input", { class: "input", name: "reason", autocomplete: "off" }), "Optional.");
