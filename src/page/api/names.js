// What to call datasets and jobs.

import { get } from "./client.js";
/** @import { Dataset, Job } from "./types.js" */

/** Ids begin with the time, so it is their ends that differ. @param {string} id */
export const shortId = (id) => id.slice(-6);

/** @param {Dataset} dataset */
export const datasetName = (dataset) => dataset.name || `Dataset ${shortId(dataset.id)}`;

/** @param {Job} job */
export const jobName = (job) => job.spec.name || `Job ${shortId(job.id)}`;

/** A dataset's name never changes. @type {Map<string, string>} */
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
      const name = await get(`/datasets/${id}`, { signal }).then(datasetName, (error) => {
        if (error.status !== 404) throw error;
        return "A deleted dataset";
      });
      known.set(id, name);
    });
  await Promise.all(lookups);
  return (id) => known.get(id) ?? shortId(id);
}
