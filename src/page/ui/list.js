// One page of a list, kept up to date. The server sorts and filters, so its length does not matter.

import { get } from "../api/client.js";
import { repeat } from "../api/follow.js";
import { h, whenChanged } from "./dom.js";
import { select } from "./inputs.js";
import { amended, go } from "./links.js";
/** @import { Json, Page } from "../api/types.js" */
/** @import { Child } from "./dom.js" */
/** @import { Place } from "./links.js" */

const PAGE_SIZE = 50;
const REFRESH_MS = 1500;

/**
 * @template Item
 * @param {Place} place Its `after` is the page.
 * @param {string} path
 * @param {Json} filter
 * @param {(items: Item[]) => Promise<Child>} draw
 */
export async function liveList({ query, signal }, path, filter, draw) {
  const box = h("div", { class: "stack" });
  const [show, after] = [whenChanged(box), query.get("after")];
  const refresh = async () => {
    /** @type {Page<Item>} */
    const page = await get(path, { query: { ...filter, after, limit: PAGE_SIZE }, signal });
    const content = await draw(page.items);
    const links = [
      after && turn("First page", null),
      page.next !== null && turn("Next page", page.next),
    ].filter(Boolean);
    show(page, () => [content, links.length > 0 && h("div", { class: "row end" }, links)]);
  };
  await refresh();
  repeat(signal, REFRESH_MS, refresh);
  return box;
}

/** @type {(label: string, after: string | number | null) => HTMLElement} */
const turn = (label, after) =>
  h("a", { class: "button", href: amended({ after }), "data-key": label }, label);

/**
 * A choice that narrows the list.
 * @type {(place: Place, name: string, any: string, options: [string, string][]) => HTMLElement}
 */
export function filterBy({ query }, name, any, options) {
  const input = select([["", any], ...options], query.get(name), {
    "aria-label": `Filter by ${name}`,
  });
  input.addEventListener("change", () => go(amended({ [name]: input.value, after: null })));
  return input;
}
