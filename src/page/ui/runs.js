// What jobs and studies show alike: their state, their progress, and the ways to end them.

import { Problem, post, remove } from "../api/client.js";
import { hasEnded } from "../api/follow.js";
import { h } from "./dom.js";
import { duration, words } from "./format.js";
import { go, link } from "./links.js";
import { modal } from "./modal.js";
import { clipped, notes } from "./parts.js";
import { action, failure } from "./waiting.js";
/** @import { Json, Run } from "../api/types.js" */
/** @import { Children } from "./dom.js" */

/** @type {[string, string][]} */
export const STATUSES = ["queued", "running", "succeeded", "failed", "cancelled"].map((status) => [
  status,
  words(status),
]);

/** @param {Run} run */
export const took = ({ started_at, finished_at }) =>
  started_at && finished_at && duration((Date.parse(finished_at) - Date.parse(started_at)) / 1000);

/** @type {(job: Json, nameOf: (dataset: string) => string) => Children} */
export const predicts = ({ target, dataset }, nameOf) => [
  h("b", {}, clipped(target ?? "label")),
  " in ",
  clipped(nameOf(dataset), link(`/datasets/${dataset}`)),
];

/** @param {Run} run */
export const remarks = (run) => [run.error && failure(new Problem(run.error)), notes(run.warnings)];

/** With no `total`, the bar only shows that work goes on.
 * @type {(text: string, done: number, total: number | null) => HTMLElement} */
export const progress = (text, done, total) =>
  h(
    "div",
    { class: "progress" },
    h("progress", { value: total && done, max: total, "aria-label": "Progress" }),
    h("span", {}, text),
  );

/** @type {(run: Run, path: string) => HTMLElement | false} */
export const cancelButton = (run, path) =>
  !hasEnded(run) && action("Stop", () => post(`${path}/cancel`));

/**
 * @param {string} noun
 * @param {string} path
 * @param {string} consequence
 * @param {string} afterwards The address to go to.
 */
export function deleteButton(noun, path, consequence, afterwards) {
  const work = async () => {
    const keep = h("button", { autofocus: true }, "Keep it");
    const confirm = h("button", { class: "primary bad", value: "yes" }, `Delete the ${noun}`);
    const content = [h("p", {}, consequence), h("div", { class: "row end" }, keep, confirm)];
    if (!(await modal(`Delete this ${noun}?`, content))) return;
    await remove(path);
    go(afterwards);
  };
  return action("Delete", work);
}
