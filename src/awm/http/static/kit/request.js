// Calls a JSON API. A failure is always a RequestError, whose message can be shown as it is.

export class RequestError extends Error {
  /**
   * @param {string} message
   * @param {number} status 0, if no reply came.
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */
/**
 * @typedef {object} Options
 * @property {string} [method] GET, or with a body POST.
 * @property {Query} [query]
 * @property {unknown} [body] Sent as JSON, unless it is a Blob or FormData.
 * @property {Record<string, string>} [headers]
 * @property {AbortSignal} [signal]
 */

/**
 * @param {string} path Relative to the page, so that the app works under any prefix.
 * @param {Options} options
 * @returns {Promise<any>}
 */
export async function request(path, { method, query, body, headers, signal } = {}) {
  const raw = body === undefined || body instanceof Blob || body instanceof FormData;
  let response;
  let text;
  try {
    response = await fetch(path + queryString(query), {
      method: method ?? (body === undefined ? "GET" : "POST"),
      headers: raw ? headers : { "Content-Type": "application/json", ...headers },
      body: raw ? body : JSON.stringify(body),
      signal,
    });
    text = await response.text();
  } catch (error) {
    if (signal?.aborted) throw error;
    throw new RequestError("The server does not answer. Check that it is running.", 0);
  }
  const isJson = response.headers.get("Content-Type")?.includes("json");
  const reply = isJson && text ? JSON.parse(text) : null;
  if (response.ok) return reply;
  const cause = reply?.error?.message ?? reply?.error;
  throw new RequestError(
    typeof cause === "string" ? cause : `The server answered ${response.status}.`,
    response.status,
  );
}

/**
 * Empty, or with its question mark. What is null, undefined or empty is left out.
 * @param {Query} query
 */
export function queryString(query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return given.length ? `?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}` : "";
}

/** @param {unknown} error */
export function isAbort(error) {
  return error instanceof DOMException && error.name === "AbortError";
}

/** @param {unknown} error */
export function messageOf(error) {
  // Anything else is a bug, whose trace belongs in the console.
  if (!(error instanceof RequestError)) console.error(error);
  return error instanceof Error ? error.message : String(error);
}
