// Makes elements. A string only ever becomes a text node or an attribute's value, never markup.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | Children} Child */
/** @typedef {Child[]} Children */
/** @typedef {{[name: string]: unknown, style?: Record<string, string | number>}} Attributes */

/**
 * `on…` attributes are listeners, and those that are false or nullish are left out.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes]
 * @param {Children} children
 */
export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * As `h`, for SVG.
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes]
 * @param {Children} children
 */
export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * @template {HTMLElement | SVGElement} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Children} children
 */
function fill(element, { style = {}, ...attributes }, children) {
  // The content security policy refuses a `style` attribute, but allows this.
  for (const [name, value] of Object.entries(style)) element.style.setProperty(name, `${value}`);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), (e) => value(e));
    else if (value !== false && value != null) {
      element.setAttribute(name, value === true ? "" : `${value}`);
    }
  }
  element.append(fragment(children));
  return element;
}

/** @type {(child: Child, into?: DocumentFragment) => DocumentFragment} */
function fragment(child, into = new DocumentFragment()) {
  if (Array.isArray(child)) child.forEach((item) => fragment(item, into));
  else if (child !== false && child != null)
    into.append(child instanceof Node ? child : `${child}`);
  return into;
}

/** @param {Element} element */
const identity = (element) =>
  element.getAttribute("data-key") ??
  element.getAttribute("href") ??
  element.ariaLabel ??
  element.textContent;

/**
 * Replaces the children, and gives the keyboard's focus to the twin of the element that had it.
 * @param {Element} parent
 * @param {Children} children
 */
export function swap(parent, ...children) {
  const focused = parent.contains(document.activeElement) && document.activeElement;
  parent.replaceChildren(fragment(children));
  if (!focused) return;
  const twins = /** @type {NodeListOf<HTMLElement>} */ (parent.querySelectorAll(focused.localName));
  [...twins].find((twin) => identity(twin) === identity(focused))?.focus({ preventScroll: true });
}

/**
 * A way to draw into `parent` that does nothing while the data stays the same, so that polling
 * disturbs neither a selection nor a screen reader.
 * @param {Element} parent
 * @returns {(data: unknown, draw: () => Child) => void}
 */
export function whenChanged(parent) {
  let before = "";
  return (data, draw) => {
    const now = JSON.stringify([data]);
    if (now !== before) swap(parent, draw());
    before = now;
  };
}

/** One of the elements of `index.html`. @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
