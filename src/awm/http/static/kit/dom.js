// Makes elements. A string only ever becomes a text node or an attribute's value, so no text can turn into markup.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | Leaf[] | (Leaf | Leaf[])[]} Child */
/**
 * Attributes, but for these: a function under `onclick` and the like listens, `style` is an object of CSS properties,
 * and false, null and undefined leave an attribute out.
 * @typedef {Record<string, string | number | boolean | null | undefined | Record<string, string> | Listener>} Props
 */
/** @typedef {(event: any) => unknown} Listener */

const LINKS = new Set(["href", "src", "action", "formaction"]);
const SCHEMES = new Set(["http:", "https:", "mailto:", "blob:"]);

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Props} props
 * @param {Child[]} children
 */
export function h(tag, props = {}, ...children) {
  return fill(configure(document.createElement(tag), props), ...children);
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Props} props
 * @param {Child[]} children
 */
export function svg(tag, props = {}, ...children) {
  return fill(configure(document.createElementNS("http://www.w3.org/2000/svg", tag), props), ...children);
}

/**
 * Replaces an element's children.
 * @template {Element} Parent
 * @param {Parent} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  const present = children.flat(3).filter((child) => child !== false && child != null && child !== "");
  parent.replaceChildren(...present.map((child) => (child instanceof Node ? child : String(child))));
  return parent;
}

let ids = 0;

export function uniqueId() {
  return `id-${++ids}`;
}

/**
 * @template {HTMLElement | SVGElement} Made
 * @param {Made} element
 * @param {Props} props
 */
function configure(element, props) {
  for (const [name, value] of Object.entries(props)) {
    if (value === false || value == null) continue;
    if (typeof value === "function") {
      element.addEventListener(name.slice(2), value);
    } else if (typeof value === "object") {
      for (const [property, setting] of Object.entries(value)) element.style.setProperty(property, setting);
    } else if (!LINKS.has(name) || isHarmless(String(value))) {
      element.setAttribute(name, value === true ? "" : String(value));
    }
  }
  return element;
}

/** @param {string} link */
function isHarmless(link) {
  return URL.canParse(link, location.href) && SCHEMES.has(new URL(link, location.href).protocol);
}
