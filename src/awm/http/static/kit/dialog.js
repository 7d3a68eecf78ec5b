// A modal form. It stays open, with all that was typed, until its action has succeeded.

import { button, notice, withCode } from "./components.js";
import { fill, h, uniqueId } from "./dom.js";
import { messageOf } from "./request.js";

/**
 * @typedef {object} Form
 * @property {string} title
 * @property {import("./dom.js").Child} [text]
 * @property {import("./dom.js").Child} [fields]
 * @property {string} [confirm] The label of the button that runs `action`. Without one, the dialog only closes.
 * @property {boolean} [danger]
 * @property {(values: Record<string, string>) => unknown} [action] It gets the fields' values by their `name`.
 */

/**
 * @param {Form} form
 * @returns {Promise<boolean>} Whether the action ran and succeeded.
 */
export function dialog({ title, text, fields, confirm, danger, action }) {
  const heading = h("h2", { id: uniqueId() }, title);
  const problem = h("div", { role: "alert", hidden: true });
  const cancel = button(confirm ? "Cancel" : "Close", () => modal.close());
  const submit = h("button", { class: `button ${danger ? "danger" : "primary"}` }, confirm);
  const form = h(
    "form",
    { class: "stack", onsubmit: run, onkeydown: submitOnControlEnter },
    h("div", { class: "stack tight" }, heading, text && h("p", { class: "soft" }, text)),
    fields,
    problem,
    h("div", { class: "row end" }, cancel, confirm && submit),
  );
  const modal = h("dialog", { class: "dialog", "aria-labelledby": heading.id }, form);

  /** @param {SubmitEvent} event */
  async function run(event) {
    event.preventDefault();
    if (submit.ariaBusy) return;
    submit.ariaBusy = "true";
    try {
      await action?.(Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value)])));
      modal.close("done");
    } catch (error) {
      fill(problem, notice("bad", withCode(messageOf(error)))).hidden = false;
    }
    submit.ariaBusy = null;
  }

  /** @param {KeyboardEvent} event */
  function submitOnControlEnter(event) {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  }

  document.body.appendChild(modal).showModal();
  // Left over another screen, it would seem to be about that one.
  const leave = () => modal.close();
  addEventListener("hashchange", leave);
  return new Promise((resolve) => {
    modal.addEventListener("close", () => {
      removeEventListener("hashchange", leave);
      modal.remove();
      resolve(modal.returnValue === "done");
    });
  });
}
