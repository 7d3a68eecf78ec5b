// Starts the page.

import { call } from "./api.js";
import { enter } from "./entering.js";
import { key, signOut } from "./key.js";
import { button, empty, failure, withCode } from "./kit/components.js";
import { fill, h } from "./kit/dom.js";
import { shortcuts } from "./kit/keys.js";
import { RequestError } from "./kit/request.js";
import { here, remember, route } from "./kit/router.js";
import { shell } from "./kit/shell.js";
import { helpButton } from "./parts/help.js";
import { poolPicker } from "./parts/picker.js";
import { activity } from "./screens/activity.js";
import { ask } from "./screens/ask.js";
import { hive } from "./screens/hive.js";
import { memory } from "./screens/memory.js";
import { review, waitingCount } from "./screens/review.js";
import { tasks } from "./screens/tasks.js";
import { pool, session } from "./session.js";

/** @import { Screen } from "./kit/router.js" */
/** @import { Place } from "./kit/shell.js" */

/** @type {Place[]} */
const PLACES = [
  { label: "Ask", icon: "search", href: "#/", also: ["#/memory"], key: "1" },
  { label: "Review", icon: "inbox", href: "#/review", key: "2" },
  { label: "Activity", icon: "activity", href: "#/activity", key: "3" },
  { label: "Tasks", icon: "tasks", href: "#/tasks", key: "4" },
];
/** @type {Place} */
const HIVE = { label: "Hive", icon: "hive", href: "#/hive", key: "5" };

const root = /** @type {HTMLElement} */ (document.getElementById("app"));

try {
  const [health] = await Promise.all([call("health"), enter(root)]);
  open(health.coordination);
} catch (error) {
  fill(
    root,
    h(
      "main",
      { class: "gate" },
      failure(error, () => location.reload(), "h1"),
    ),
  );
}

/** @param {boolean} hasHive */
function open(hasHive) {
  const frame = shell({
    name: "Working Memory",
    mark: "memory",
    places: hasHive ? [...PLACES, HIVE] : PLACES,
    extra: session.agent && poolPicker(),
    foot: [helpButton(), key.get() && button("Sign out", signOut, { kind: "quiet", icon: "logout", iconOnly: true })],
  });
  fill(root, frame.element);
  // The reload asks for a key. In a dialog, it would also lose what was typed.
  addEventListener("keyrefused", () => document.querySelector("dialog[open]") || location.reload());
  addEventListener("hashchange", reloadForAnotherPool);
  shortcuts();
  route(frame.outlet, {
    "/": inPool(ask),
    "/memory/:id": inPool(memory),
    "/review": inPool(review),
    "/activity": inPool(activity),
    "/tasks": inPool(tasks),
    ...(hasHive && { "/hive": hive }),
  });

  async function count() {
    try {
      frame.setCount("#/review", session.agent ? await waitingCount() : 0);
    } catch (error) {
      // The screen itself will have met the same failure, and says so.
      if (!(error instanceof RequestError)) throw error;
    }
  }
  addEventListener("memorychanged", count);
  count();
}

/** @param {HashChangeEvent} event */
function reloadForAnotherPool(event) {
  const { agent, workspace = null, ticket } = Object.fromEntries(here().query);
  if (ticket || (agent && (agent !== session.agent || workspace !== session.workspace))) {
    event.stopImmediatePropagation();
    location.reload();
  }
}

/**
 * @param {Screen} screen
 * @returns {Screen}
 */
function inPool(screen) {
  return (visit) => {
    remember({ ...pool(), ...Object.fromEntries(visit.query) });
    return session.agent ? screen(visit) : nothingYet();
  };
}

function nothingYet() {
  const text = withCode("Run `awm setup` to connect an agent, or `awm init` to read a project in.");
  const action = button("Look again", () => location.reload(), { icon: "refresh" });
  return h(
    "div",
    { class: "page" },
    empty({ icon: "memory", title: "Nothing is stored yet", text, action, heading: "h1" }),
  );
}
