// Calls the API. Every failure becomes a `Problem`, and a 401 asks for the token and tries again.

import { askForToken, token } from "./token.js";
/** @import { Json, ProblemBody } from "./types.js" */

/**
 * @typedef {object} Call
 * @property {string} [method]
 * @property {Json} [query] Empty values are left out.
 * @property {Json | Blob} [body]
 * @property {string} [accept]
 * @property {AbortSignal} [signal]
 */

export class Problem extends Error {
  /** @param {ProblemBody} body The status is 0 if no answer came. */
  constructor({ status, title, detail, code, field }) {
    super(detail);
    this.status = status;
    this.title = title;
    this.code = code;
    this.field = field;
  }

  /** Whether the same call may succeed later. */
  get mayPass() {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

/** For `catch`: what has been deleted is no failure. @param {Problem} error */
export function unlessGone(error) {
  if (error.status !== 404) throw error;
  return undefined;
}

/** @param {Json} values */
export function queryString(values) {
  const given = Object.entries(values).filter(([, value]) => (value ?? "") !== "");
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

/**
 * @template T
 * @param {string} path
 * @param {Call} call
 * @param {(response: Response) => Promise<T>} read
 * @returns {Promise<T>}
 */
async function send(path, call, read) {
  const { method, query = {}, body, accept = "application/json", signal } = call;
  const sentToken = token();
  /** @param {unknown} error */
  const unanswered = (error) => {
    if (signal?.aborted) throw error;
    const detail = "check that the service is running, and that it can be reached from here";
    throw new Problem({ status: 0, title: "No answer", code: "unreachable", detail });
  };
  // The address is relative, so that the page also works under a proxy's prefix.
  const response = await fetch(`v1${path}${queryString(query)}`, {
    method,
    signal,
    headers: { accept, ...(sentToken && { authorization: `Bearer ${sentToken}` }) },
    body: body instanceof Blob ? body : JSON.stringify(body),
  }).catch(unanswered);

  if (response.ok) return read(response).catch(unanswered);
  if (response.status === 401) {
    if (token() === sentToken) await askForToken();
    return send(path, call, read);
  }
  // A proxy's refusal is not in the API's form.
  const { status } = response;
  const plain = { status, title: "Refused", code: "http", detail: `the answer was HTTP ${status}` };
  throw new Problem({ ...plain, ...(await response.json().catch(() => null)) });
}

/** @type {(path: string, call?: Call) => Promise<any>} */
export const get = (path, call = {}) => send(path, call, (response) => response.json());

/** @type {(path: string, body?: Json | Blob, call?: Call) => Promise<any>} */
export const post = (path, body, call) => get(path, { ...call, method: "POST", body });

/** @type {(path: string, call?: Call) => Promise<Blob>} */
export const getFile = (path, call) =>
  send(path, { accept: "*/*", ...call }, (response) => response.blob());

/** @param {string} path */
export const remove = (path) => send(path, { method: "DELETE" }, async () => {});

/** @type {Promise<Json> | undefined} */
let schemas;

/**
 * A kind of study's settings as the API describes them, each with its `default`. Empty if that fails.
 * @type {(kind: string) => Promise<Json>}
 */
export async function studyDefaults(kind) {
  schemas ??= get("/../openapi.json").then(({ components }) => components.schemas);
  const name = kind.replace(/(?:^|_)(.)/g, (_, letter) => letter.toUpperCase());
  return (await schemas.catch(() => (schemas = undefined)))?.[name]?.properties ?? {};
}
