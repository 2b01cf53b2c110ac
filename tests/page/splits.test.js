// The way of splitting in the form, the refit, and the other splits that a diagnosis offers.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { PENGUINS, eventually, launchBrowser, open, settled } from "./harness.js";
import { noisyClasses, quickJob, visits } from "./tables.js";

const browser = await launchBrowser();
after(() => browser.close());

const wayOf = ({ split: { by, column, group, time } }) => ({ by, column, group, time });
const way = (changes) => ({ by: "auto", column: null, group: null, time: null, ...changes });

/** Opens the form from a job, lets `change` use it, and returns the spec of the job that it starts. */
async function rerun({ service, page, visit, press, shownId }, job, change = () => {}) {
  await visit(`/jobs/${job.id}`);
  await settled(page);
  await page.getByRole("link", { name: "Change and rerun" }).click();
  await page
    .locator('[aria-label="Test share"]:not([placeholder="Default"])')
    .waitFor({ state: "attached" });
  await page.locator("form details").evaluate((details) => (details.open = true));
  await change();
  await press("Train");
  return (await service.get(`/jobs/${await shownId("jobs", job.id)}`)).spec;
}

test("the form shows the split that was chosen, and offers every other", async (t) => {
  const tab = await open(t, browser);
  const { service, page, press, see } = tab;
  const patient = "<b>patient</b> id";
  const job = await service.run(quickJob(await service.upload(visits(patient)), "y"));
  assert.deepEqual(wayOf(job.spec), way({ group: patient }));
  const choose = (label, option) => page.getByLabel(label, { exact: true }).selectOption(option);

  const same = await rerun(tab, job, () => see(`Chosen: the groups of ${patient}`));
  assert.deepEqual(same, job.spec);

  const cases = [
    [{ by: "rows" }, "Shuffled rows"],
    [{ by: "copies" }, "Keep copies together"],
    [{ group: patient }, "A group column"],
    [{ group: "month" }, "A group column", "month"],
    [{ time: ["year", "month"] }, "A time column", "year", "month"],
  ];
  for (const [expected, option, ...columns] of cases) {
    const spec = await rerun(tab, job, async () => {
      await choose("Split by", option);
      for (const [index, column] of columns.entries()) {
        await choose(index === 0 ? "Split column" : `Time column ${index + 1}`, column);
      }
    });
    assert.deepEqual(wayOf(spec), way(expected));
  }

  const split = { time: ["year", "month"], as_feature: false };
  const timed = await service.run({ ...quickJob(job.spec.dataset, "y"), split });
  assert.deepEqual(await rerun(tab, timed), timed.spec);
  const automatic = await rerun(tab, timed, async () => {
    await choose("Split by", "A column of train, validation, test");
    await press("Train");
    await page.getByRole("alert").getByText("Choose the column to split by").waitFor();
    await choose("Split column", "month");
    await page.locator('[aria-label="Split column"][aria-invalid]').waitFor();
    await choose("Split by", "Automatic");
    await see("Chosen: the groups of");
  });
  assert.deepEqual(automatic.split, job.spec.split);
});

test("a rerun with no validation rows still stops where a run with them would", async (t) => {
  const tab = await open(t, browser);
  const { service, page } = tab;
  const body = {
    dataset: await service.upload(noisyClasses(1200)),
    target: "answer",
    model: { hidden: [8], ensemble: 1 },
    diagnosis: { reference: "none" },
  };
  const noValidation = () => page.getByLabel("Validation share").fill("0");
  for (const optimizer of [{}, { epochs: 77 }]) {
    const job = await service.run({ ...body, optimizer, split: { validation: 0.8 } });
    const spec = await rerun(tab, job, async () => {
      const epochs = await page.getByLabel("Epochs", { exact: true }).inputValue();
      assert.equal(epochs, `${optimizer.epochs ?? ""}`);
      await noValidation();
    });
    assert.ok(spec.split.validation === 0 && spec.early_stopping, JSON.stringify(spec));
  }
});

test("buttons run the refit and the other splits, whose losses are not compared", async (t) => {
  const { service, page, visit, press, see, shownId } = await open(t, browser);
  const body = quickJob(await service.upload(visits("patient")), "y", { diagnosis: {} });
  const job = await service.run(body);
  const { refit, other_splits } = await service.get(`/jobs/${job.id}/diagnosis`);
  const shuffled = other_splits.find(({ by }) => by === "rows").job;
  for (const [button, offered] of [
    ["Refit on all rows", refit],
    ["Split by shuffled rows", shuffled],
  ]) {
    await visit(`/jobs/${job.id}`);
    await settled(page);
    await press(button);
    const { spec } = await service.get(`/jobs/${await shownId("jobs", job.id)}?wait=60`);
    const resolved = await service.post("/jobs?dry_run=true", { ...offered, name: spec.name });
    assert.deepEqual(spec, resolved.spec);
    await see(/Its loss cannot be compared with .*, which was scored on other rows/);
  }
});

test("on few rows the chart shows the cross-validated losses", async (t) => {
  const { service, page, visit, see } = await open(t, browser);
  const few = PENGUINS.split("\n").slice(0, 151).join("\n");
  const job = await service.run(quickJob(await service.upload(few), "sex", { diagnosis: {} }));
  const { folds, rows, losses } = (await service.get(`/jobs/${job.id}/diagnosis`)).cross_validation;
  await visit(`/jobs/${job.id}`);
  await see(`Cross-validated on ${rows} rows in ${folds} folds`);
  const expected = [losses.baseline, losses.reference, losses.train, losses.validation];
  await eventually(async () =>
    assert.deepEqual(
      (await page.locator(".losses .numeric").allTextContents()).slice(0, 4),
      expected.map((loss) => loss.toPrecision(3)),
    ),
  );
});
