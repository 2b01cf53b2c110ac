// The form that starts a job. A dry run after each change fills in the defaults, and brings the
// warnings and refusals before anything is trained.

import { Problem, post } from "../api/client.js";
import { flatten, nest } from "../api/settings.js";
import { h, swap } from "../ui/dom.js";
import { field, select } from "../ui/inputs.js";
import { go, link } from "../ui/links.js";
import { card, folded, icon, notes } from "../ui/parts.js";
import { failure } from "../ui/waiting.js";
import { Control } from "./control.js";
import { MAIN, MORE, SHARES } from "./fields.js";
import { SplitControl, WAY_PATHS } from "./split.js";
/** @import { Dataset, Json } from "../api/types.js" */
/** @import { Setting } from "./fields.js" */

const TYPING_PAUSE_MS = 250;
const LIKELY_TARGET = /^(target|label|class|y)$/i;

/**
 * @param {Dataset} dataset
 * @param {Map<string, any>} given Settings to start from, by path.
 * @param {AbortSignal} signal
 */
export function jobForm(dataset, given, signal) {
  const isTable = dataset.kind === "table";
  const names = dataset.columns.map(({ name }) => name);
  const chosen = given.get("target") ?? names.find((name) => LIKELY_TARGET.test(name));
  const target = select([["", "Choose a column…"], ...names], chosen, { required: true });
  /** @type {Set<string>} */
  const ignored = new Set(given.get("features.ignore"));

  /** @type {Map<string, Control>} */
  const controls = new Map();
  /** @param {Setting[]} settings */
  const fields = (settings) => {
    const fitting = settings.filter(({ only = dataset.kind }) => only === dataset.kind);
    const made = fitting.map((setting) => new Control(setting));
    for (const control of made) {
      controls.set(control.path, control);
      if (given.has(control.path)) control.value = given.get(control.path);
    }
    return h(
      "div",
      { class: "fields" },
      made.map((control) => control.element),
    );
  };
  const main = fields(MAIN);
  const groups = MORE.map(([title, all]) => h("fieldset", {}, h("legend", {}, title), fields(all)));
  const split = new SplitControl(dataset, nest(given).split ?? {});
  groups.push(h("fieldset", {}, h("legend", {}, "Split"), split.element, fields(SHARES)));
  const own = ["dataset", "target", "features.ignore", ...WAY_PATHS, ...controls.keys()];
  const rest = [...given].filter(([path]) => !own.includes(path));
  const json = h("textarea", { rows: 3, spellcheck: "false" });
  json.placeholder = '{"class_weights": "balanced"}';
  json.value = rest.length ? JSON.stringify(nest(rest), null, 2) : "";
  const more = folded("More settings", groups, field("Any other setting, as JSON", json));
  more.open = rest.length > 0;

  function body() {
    const [stopping, patience] = ["", ".patience"].map((end) =>
      controls.get(`early_stopping${end}`),
    );
    if (patience) patience.input.disabled = stopping?.value === false;
    const settings = new Map([...controls].map(([path, control]) => [path, control.value]));
    // `true` would be the plain rule, where an object keeps the preset's patience.
    if (stopping?.value === true) settings.set("early_stopping", {});
    settings.set("dataset", dataset.id);
    if (isTable) settings.set("target", target.value).set("features.ignore", [...ignored]);
    const set = [...settings, ...split.settings].filter(([, value]) => value !== undefined);
    const others = [...flatten(parsed(json.value))].filter(
      ([path]) => stopping?.value !== false || !path.startsWith("early_stopping."),
    );
    return nest([...set, ...others]);
  }

  const remarks = h("div", { class: "stack", "aria-live": "polite" });
  /** @param {unknown} [error] */
  function blame(error) {
    const path = error instanceof Problem ? error.field?.replace(/\[.*/, "") : undefined;
    const named = controls.get(path ?? "")?.input ?? split.inputFor(path ?? "");
    const culprit = path === "target" ? target : path === "" ? json : named;
    for (const input of form.elements) input.ariaInvalid = input === culprit ? "true" : null;
    more.open ||= more.contains(culprit ?? null);
    swap(remarks, error !== undefined && failure(error));
  }

  let checking = new AbortController();
  async function check() {
    checking.abort();
    const mine = AbortSignal.any([signal, (checking = new AbortController()).signal]);
    if ((isTable && !target.value) || split.lacksColumn) return blame();
    try {
      const { spec, warnings } = await post("/jobs", body(), {
        query: { dry_run: true },
        signal: mine,
      });
      const resolved = flatten(spec);
      controls.forEach((control, path) => control.suggest(resolved.get(path)));
      split.suggest(spec.split);
      blame();
      swap(remarks, notes(warnings));
    } catch (error) {
      if (!mine.aborted) blame(error);
    }
  }

  const start = h("button", { class: "primary large" }, icon("play"), "Train");
  const form = h("form", { class: "stack" }, isTable && field("Column to predict", target));
  form.append(main, more, remarks, start);
  let pause = 0;
  form.addEventListener("input", () => {
    clearTimeout(pause);
    pause = window.setTimeout(check, TYPING_PAUSE_MS);
  });
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (start.ariaBusy) return;
    start.ariaBusy = "true";
    try {
      go(link(`/jobs/${(await post("/jobs", body())).id}`));
    } catch (error) {
      start.ariaBusy = null;
      blame(error);
    }
  });
  check();
  return { element: card("Train a model", null, form), ignored, check };
}

/** @type {(text: string) => Json} */
function parsed(text) {
  let detail = "the other settings must be an object, between { and }";
  try {
    const value = JSON.parse(text.trim() || "{}");
    if (value && Object.getPrototypeOf(value) === Object.prototype) return value;
  } catch (error) {
    detail = /** @type {SyntaxError} */ (error).message;
  }
  throw new Problem({
    status: 400,
    title: "Invalid JSON",
    code: "invalid_json",
    field: "",
    detail,
  });
}
