// Keeps what is shown up to date by polling. A stream would hold one of the six connections that a
// browser allows a host, in every open tab.

import { byId } from "../ui/dom.js";
import { toast } from "../ui/waiting.js";
import { Problem, get } from "./client.js";
/** @import { Curves, Epoch, Job, Page, Run, Side } from "./types.js" */

const RETRY_MS = 2000;
const EPOCHS_PER_READ = 10_000;
/** @type {Side[]} */
export const SIDES = ["train", "train_dev", "validation"];

/** @param {Run} run */
export const hasEnded = (run) => run.finished_at !== null;

/** @param {number} ms */
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/**
 * Takes `step` until it answers true or the view is left. It rests while the tab is hidden, and
 * carries on through an outage.
 * @param {AbortSignal} signal
 * @param {number} pauseMs
 * @param {() => Promise<boolean | void>} step
 */
export async function repeat(signal, pauseMs, step) {
  const offline = byId("offline");
  signal.addEventListener("abort", () => (offline.hidden = true));
  for (let isDone = false; !isDone;) {
    await sleep(pauseMs);
    if (signal.aborted) return;
    if (document.hidden) continue;
    try {
      isDone = Boolean(await step());
      offline.hidden = true;
    } catch (error) {
      if (signal.aborted) return;
      offline.hidden = !(error instanceof Problem && error.mayPass);
      if (offline.hidden) return toast(error);
      await sleep(RETRY_MS);
    }
  }
}

/** @typedef {{job: Job, curves: Curves}} Trace */

/**
 * @param {string} id
 * @param {AbortSignal} signal
 * @returns {Promise<Trace>}
 */
export async function readTrace(id, signal) {
  // In this order, an ended job's curves are whole.
  const job = await get(`/jobs/${id}`, { signal });
  return { job, curves: await get(`/jobs/${id}/curves`, { signal }) };
}

/**
 * Updates `trace` in place until its job has ended, reading only the new epochs.
 * @param {Trace} trace
 * @param {AbortSignal} signal
 * @param {() => void} changed
 */
export function followTrace(trace, signal, changed) {
  if (hasEnded(trace.job)) return;
  const { curves } = trace;
  repeat(signal, 300, async () => {
    const path = `/jobs/${trace.job.id}`;
    const wait = trace.job.progress.phase === "training" ? 0 : 0.5;
    /** @type {Job} */
    const job = await get(path, { query: { wait }, signal });
    while (curves.epoch.length < job.progress.epoch) {
      const query = { after: curves.epoch.length, limit: EPOCHS_PER_READ };
      /** @type {Page<Epoch>} */
      const page = await get(`${path}/metrics`, { query, signal });
      page.items.forEach((epoch) => append(curves, epoch));
      if (page.next === null) break;
    }
    trace.job = job;
    changed();
    return hasEnded(job);
  });
}

/** @type {(curves: Curves, epoch: Epoch) => void} */
function append(curves, epoch) {
  for (const side of SIDES) {
    for (const [metric, value] of Object.entries(epoch[side] ?? {})) {
      ((curves[side] ??= {})[metric] ??= [])[curves.epoch.length] = value ?? null;
    }
  }
  curves.epoch.push(epoch.epoch);
  curves.best_epoch = epoch.best_epoch;
}
