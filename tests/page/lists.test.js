// Jobs to sort and compare, studies, and workers.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import {
  PENGUINS,
  cells,
  downloaded,
  eventually,
  launchBrowser,
  open,
  settled,
} from "./harness.js";
import { endlessJob, noisyClasses, quickJob } from "./tables.js";

const browser = await launchBrowser();
after(() => browser.close());

test("jobs are paged, sorted over all pages, filtered and compared", async (t) => {
  const { service, page, visit, card, press, see } = await open(t, browser);
  const dataset = await service.upload(PENGUINS);
  await visit("/jobs");
  await see("No jobs yet");
  const job = (n) =>
    quickJob(dataset, "sex", { name: `job ${n}`, regularization: { lambda: n / 100 } });
  const jobs = [];
  for (let n = 0; n < 53; n++) jobs.push(await service.run(job(n)));
  const shows = (expected) =>
    eventually(async () => {
      const names = (await cells(page)).map((row) => row[1]);
      assert.deepEqual(
        names,
        expected.map((job) => job.spec.name),
      );
    });
  await shows(jobs.toReversed().slice(0, 50));
  await page.getByLabel("Pick job 52").check();

  await page.getByRole("link", { name: "Train loss" }).click();
  const ranked = jobs.toSorted((a, b) => a.result.train.loss - b.result.train.loss);
  await shows(ranked.slice(0, 50));
  await page.getByRole("link", { name: "Next page" }).click();
  await page.reload();
  await shows(ranked.slice(50));

  for (const n of [2, 40]) {
    await page.getByLabel("Filter by name").fill(`job ${n}`);
    await page.keyboard.press("Enter");
    await shows([jobs[n]]);
    await page.getByLabel(`Pick job ${n}`).check();
  }
  await press("Compare 2 jobs");
  assert.deepEqual(await cells(card("Settings that differ")), [
    ["regularization.lambda", "0.02", "0.4"],
  ]);
  await page.getByLabel("Score", { exact: true }).selectOption("accuracy");
  await page.reload();
  await page.getByRole("img", { name: "Accuracy by epoch" }).waitFor();

  const other = await service.run(quickJob(dataset, "species"));
  await visit(`/compare?jobs=${jobs[0].id},${other.id}`);
  await see("their losses cannot be compared");
});

test("each kind of study starts from a job, and draws its own plot", async (t) => {
  const { service, page, visit, card, press, see, shownId } = await open(t, browser);
  const optimizer = { epochs: 40, learning_rate: 0.01, batch_size: 32 };
  const settings = {
    optimizer,
    split: { validation: 0.75 },
    diagnosis: { reference: { loss: 0.4 } },
  };
  const job = await service.run(
    quickJob(await service.upload(noisyClasses(3000)), "answer", settings),
  );
  const studies = [
    ["Sweep", { Values: "0, 0.02, 3" }, "The best λ is 0.02", ["Overfits", "Underfits"]],
    ["Size curve", {}, "with 10× the rows", ["Training rows"]],
    ["Cross-validation", { Folds: "3" }, "over the folds", ["Fold 3", "Mean"]],
    ["Bias and variance", { Refits: "3" }, "Over 3 refits", ["Bias", "Variance"]],
    ["Search", { Trials: "4" }, "The best of 4 trials", ["Trial"]],
    ["Improve", {}, "The remedies took the validation loss", ["Step"]],
  ];
  const shownDefaults = { Folds: "5", Refits: "30", Trials: "30" };
  for (const [kind, options, answer, labels] of studies) {
    await visit(`/jobs/${job.id}`);
    await settled(page);
    await card("Study this job").getByText(kind, { exact: true }).click();
    for (const [label, text] of Object.entries(options)) {
      if (label in shownDefaults)
        await page.getByPlaceholder(shownDefaults[label], { exact: true }).waitFor();
      await page.getByLabel(label, { exact: true }).fill(text);
    }
    await press("Start the study");
    await see(answer);
    for (const label of labels)
      await page.locator(".plot").getByText(label, { exact: true }).waitFor();
  }

  const { result } = await service.get(`/studies/${await shownId("studies")}`);
  assert.match(`${await downloaded(page, "SVG")}`, /Loss by remedy/);
  await page.locator(".series.rings a").click();
  assert.equal(await shownId("jobs"), result.best.job_id);
  await page.getByRole("link", { name: "Studies" }).click();
  await see("The best λ is 0.02");
  assert.equal((await cells(page)).length, 6);
});

test("a study's plot fills in while it runs, and it can be stopped and deleted", async (t) => {
  const { service, page, visit, press, see } = await open(t, browser);
  const job = endlessJob(await service.upload(PENGUINS));
  const sweep = { kind: "sweep", job, parameter: "optimizer.epochs", values: [1, 1_000_000] };
  await visit(`/studies/${(await service.post("/studies", sweep)).id}`);
  await see("1 of 2 jobs ended");
  await page.locator(".series.rings a").waitFor();
  await press("Stop");
  await see("The best optimizer.epochs is 1");

  await press("Delete");
  await press("Keep it");
  assert.equal((await service.get("/studies")).items.length, 1);
  await press("Delete");
  await press("Delete the study");
  await see("No studies yet");
});

test("the workers' view shows who is running what", async (t) => {
  const { service, page, visit, see, shownId } = await open(t, browser, {
    flags: ["--workers", "1"],
  });
  await visit("/workers");
  await see("0 of 1 slot busy");
  const { id } = await service.post("/jobs", endlessJob(await service.upload(PENGUINS)));
  await see("1 of 1 slot busy");
  await see(/^Epoch [1-9][\d,]* of 1,000,000$/);
  // Held down while the view is refreshed.
  await page.getByRole("link", { name: "endless" }).click({ delay: 1500 });
  assert.equal(await shownId("jobs"), id);
});
