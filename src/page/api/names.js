// What to call datasets and jobs.

import { get, unlessGone } from "./client.js";
/** @import { Dataset, Job } from "./types.js" */

/** Ids begin with the time, so it is their ends that differ. @param {string} id */
export const shortId = (id) => id.slice(-6);

/** @param {Dataset} dataset */
export const datasetName = (dataset) => dataset.name || `Dataset ${shortId(dataset.id)}`;

/** @param {Job} job */
export const jobName = (job) => job.spec.name || `Job ${shortId(job.id)}`;

/** A dataset never changes. @type {Map<string, {name: string, kind?: string}>} */
const known = new Map();

/**
 * Looks up the names of datasets, and returns a way to read them.
 * @param {string[]} ids
 * @param {AbortSignal} signal
 * @returns {Promise<(id: string) => string>}
 */
export async function datasetNames(ids, signal) {
  const lookups = [...new Set(ids)]
    .filter((id) => !known.has(id))
    .map(async (id) => {
      const dataset = await get(`/datasets/${id}`, { signal }).catch(unlessGone);
      known.set(id, {
        name: dataset ? datasetName(dataset) : "a deleted dataset",
        kind: dataset?.kind,
      });
    });
  await Promise.all(lookups);
  return (id) => known.get(id)?.name ?? shortId(id);
}

/** Once its name has been looked up. @param {string} id */
export const isImageSet = (id) => known.get(id)?.kind === "images";
