// Routes in the URL's fragment, which no server or log sees, and which works under any prefix.

import { empty, failure, loading } from "./components.js";
import { fill, h } from "./dom.js";
import { isAbort, queryString } from "./request.js";

/**
 * @typedef {object} Visit
 * @property {Record<string, string>} params The parts of the path that the pattern names, as in /runs/:id.
 * @property {URLSearchParams} query
 * @property {AbortSignal} signal Aborted when the visit ends: give it to requests and listeners.
 * @property {() => Promise<void>} refresh Draws the screen anew, and leaves the old one up meanwhile.
 */
/** @typedef {(visit: Visit) => Node | Promise<Node>} Screen */

/**
 * Shows the current route's screen in `outlet`, now and after each change. Its h1 becomes the window's title.
 * @param {HTMLElement} outlet
 * @param {Record<string, Screen>} screens By pattern.
 * @returns {() => Promise<void>} The same as a visit's `refresh`.
 */
export function route(outlet, screens) {
  const product = document.title;
  let current = new AbortController();

  /** @param {boolean} arriving */
  async function show(arriving) {
    current.abort();
    current = new AbortController();
    const { signal } = current;
    const { path, query } = here();
    const [screen, params] = match(screens, path);
    if (arriving) fill(outlet, h("div", { class: "page" }, loading()));
    let content;
    try {
      content = await screen({ params, query, signal, refresh });
    } catch (error) {
      if (isAbort(error)) return;
      content = h("div", { class: "page" }, failure(error, refresh, "h1"));
    }
    if (signal.aborted) return;
    const focused = document.activeElement?.id;
    fill(outlet, content);
    document.title = [outlet.querySelector("h1")?.textContent, product].filter(Boolean).join(" · ");
    if (arriving) scrollTo(0, 0);
    const wanted = arriving ? outlet.querySelector("[autofocus]") : focused && document.getElementById(focused);
    (wanted instanceof HTMLElement ? wanted : outlet).focus({ preventScroll: true });
  }

  const refresh = () => show(false);
  addEventListener("hashchange", () => show(true));
  show(true);
  return refresh;
}

export function here() {
  const [path, ...query] = location.hash.slice(1).split("?");
  return { path: path || "/", query: new URLSearchParams(query.join("?")) };
}

/**
 * @param {string} path
 * @param {import("./request.js").Query} [query]
 */
export function link(path, query) {
  return `#${path}${queryString(query)}`;
}

/**
 * Keeps a screen's state in the URL, for a reload or the way back, without drawing it anew.
 * @param {import("./request.js").Query} query
 */
export function remember(query) {
  history.replaceState(null, "", link(here().path, query));
}

/**
 * @param {Record<string, Screen>} screens
 * @param {string} path
 * @returns {[Screen, Record<string, string>]}
 */
function match(screens, path) {
  for (const [pattern, screen] of Object.entries(screens)) {
    const found = new RegExp(`^${pattern.replace(/:(\w+)/g, "(?<$1>[^/]+)")}$`).exec(path);
    if (found) return [screen, Object.fromEntries(Object.entries(found.groups ?? {}).map(decoded))];
  }
  return [nowhere, {}];
}

/** @param {[string, string]} entry */
function decoded([name, value]) {
  // Unlike decodeURIComponent, it does not throw on a stray percent sign.
  return [name, new URLSearchParams(`v=${value.replaceAll("+", "%2B").replaceAll("&", "%26")}`).get("v")];
}

function nowhere() {
  const action = h("a", { class: "button", href: "#/" }, "Go to the start");
  return empty({
    icon: "help",
    title: "No such page",
    text: "The link may be old or mistyped.",
    action,
    heading: "h1",
  });
}
