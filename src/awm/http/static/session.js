// Whose memories the page shows, and what it may do with them. It is set once: a change reloads the page.

import { link } from "./kit/router.js";

/** @import { PoolSize } from "./types.js" */

export const session = {
  agent: "",
  /** @type {string | null} */
  workspace: null,
  readOnly: false,
  /** The link asked for it, so the key may allow more. */
  readOnlyByChoice: false,
  /** @type {PoolSize[]} */
  agents: [],
  /** @type {PoolSize[]} */
  workspaces: [],
};

/** What every URL carries, so that a link or a bookmark shows the same memories in the same way. */
export function pool() {
  return { agent: session.agent, workspace: session.workspace, readOnly: session.readOnlyByChoice ? "1" : null };
}

/**
 * @param {string} path
 * @param {import("./kit/request.js").Query} [query]
 */
export function to(path, query) {
  return link(path, { ...pool(), ...query });
}

/** @param {string} id */
export function toMemory(id) {
  return to(`/memory/${id}`);
}
