// How long the page takes to show long jobs and long lists, beside short ones, in headless Chromium.
//
//   npm ci --prefix tests/page && FITWELL_BIN=target/release/fitwell node bench/page.mjs

import { Service, launchBrowser } from "../tests/page/harness.js";
import { csv, quickJob } from "../tests/page/tables.js";

const ROUNDS = 5;
const EPOCHS = [100, 10_000, 100_000];
const JOBS = [100, 10_000];
const CLIENTS = 16;
const FOLLOW_MS = 5000;

const browser = await launchBrowser();
const service = await new Service().start();
try {
  await measure(await browser.newPage({ viewport: { width: 1280, height: 800 } }));
} finally {
  await browser.close();
  await service.remove();
}

async function measure(page) {
  const line = csv(["x", "y"], 60, (normal, row) => [normal() + row / 10, row + 0.5]);
  const dataset = await service.upload(line);
  const job = (epochs, changes) =>
    quickJob(dataset, "y", { optimizer: { epochs }, threads: 1, ...changes });
  const report = async (what, path, selector) =>
    console.log(`| ${what} | ${await millisecondsToShow(page, path, selector)} |`);

  console.log(`Chromium ${browser.version()}\n\n| To show | Median ms |\n|---|---|`);
  let nJobs = 0;
  for (const epochs of EPOCHS) {
    const { id } = await service.run(job(epochs));
    await report(`A job of ${epochs} epochs`, `/jobs/${id}`, "main:has(canvas) .verdict");
    nJobs++;
  }
  for (const total of JOBS) {
    const client = async () => {
      while (nJobs < total) await service.run(job(1, { seed: nJobs++ }));
    };
    await Promise.all(Array.from({ length: CLIENTS }, client));
    await report(`The newest of ${total} jobs`, "/jobs", "tbody");
    await report(`${total} jobs, by a score with no index`, "/jobs?sort=-validation.r2", "tbody");
  }

  const { id } = await service.post("/jobs", job(1_000_000, { model: { hidden: [512, 512] } }));
  const epoch = async () => (await service.get(`/jobs/${id}`)).progress.epoch;
  while ((await epoch()) < 10_000) await page.waitForTimeout(100);
  await page.goto(`${service.url}/#/jobs/${id}`);
  await page.locator("canvas").waitFor();
  const [from, longest] = [await epoch(), await page.evaluate(longestFrame, FOLLOW_MS)];
  console.log(
    `\nFollowing epochs ${from} to ${await epoch()}, the longest frame took ${longest} ms.`,
  );
}

/** From a click on a link until the frame after the one that draws `selector`. */
async function millisecondsToShow(page, path, selector) {
  const times = [];
  for (let round = 0; round < ROUNDS; round++) {
    await page.goto(`${service.url}/#/studies`);
    await page.getByText("No studies yet").waitFor();
    const follow = async ([path, selector]) => {
      const started = performance.now();
      location.hash = path;
      while (!document.querySelector(selector)) await new Promise(requestAnimationFrame);
      await new Promise(requestAnimationFrame);
      return performance.now() - started;
    };
    times.push(await page.evaluate(follow, [path, selector]));
  }
  return Math.round(times.sort((a, b) => a - b)[Math.floor(ROUNDS / 2)]);
}

async function longestFrame(durationMs) {
  const started = await new Promise(requestAnimationFrame);
  let longest = 0;
  for (let last = started; last - started < durationMs;) {
    const now = await new Promise(requestAnimationFrame);
    [longest, last] = [Math.max(longest, now - last), now];
  }
  return Math.round(longest);
}
