// A value that outlives a reload. Where the browser refuses storage, it lasts as long as the page.

/**
 * @param {string} name
 * @param {"localStorage" | "sessionStorage"} where
 */
export function saved(name, where = "localStorage") {
  /** @type {string | null} */
  let value = null;
  allowed(() => {
    value = window[where].getItem(name);
  });
  return {
    get: () => value,
    /** @param {string | null} next */
    set(next) {
      value = next;
      allowed(() => (next === null ? window[where].removeItem(name) : window[where].setItem(name, next)));
    },
  };
}

/** @param {() => void} use */
function allowed(use) {
  try {
    use();
  } catch (error) {
    if (!(error instanceof DOMException)) throw error;
  }
}
