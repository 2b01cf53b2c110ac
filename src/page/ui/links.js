// The page's own addresses.

import { queryString } from "../api/client.js";
/** @import { Json } from "../api/types.js" */
/** @import { Child } from "./dom.js" */

/** @typedef {{id: string, query: URLSearchParams, signal: AbortSignal}} Place */
/** @typedef {(place: Place) => Promise<Child>} View Its signal aborts when it is left. */

/** An id from an address goes into the API's paths, so nothing else may pass for one. */
export const ID = "[0-9a-fA-F-]{36}";

/** @type {(query: URLSearchParams, name: string) => string[]} */
export const idsIn = (query, name) => [...new Set(query.get(name)?.match(new RegExp(ID, "g")))];

/** @type {(path: string, query?: Json) => string} */
export const link = (path, query = {}) => `#${path}${queryString(query).replaceAll("%2C", ",")}`;

/** The present address with some of its query changed. @param {Json} changes */
export function amended(changes) {
  const [path = "", search] = location.hash.slice(1).split("?");
  return link(path, { ...Object.fromEntries(new URLSearchParams(search)), ...changes });
}

/** @param {string} address */
export function go(address) {
  location.hash = address;
}

/** Notes a choice in the address, without showing the view afresh. @param {Json} changes */
export function remember(changes) {
  history.replaceState(null, "", amended(changes));
}
