// Which loss the page compares jobs by, and how its sentences give it.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { PENGUINS, cells, launchBrowser, open } from "./harness.js";
import { noisyClasses, quickJob } from "./tables.js";

const browser = await launchBrowser();
after(() => browser.close());

const figure = (value) => value.toPrecision(3);

test("jobs are compared by the weighted loss if they weigh the classes alike", async (t) => {
  const { service, page, visit, card, see } = await open(t, browser);
  const dataset = await service.upload(noisyClasses(400));
  const weighing = (yes, seed) => quickJob(dataset, "answer", { class_weights: { yes }, seed });
  const first = await service.run(weighing(9, 0));

  for (const [yes, metric, name, title] of [
    [9, "weighted_loss", "weighted loss", "Weighted loss"],
    [2, "loss", "loss", "Loss"],
  ]) {
    const job = await service.run(weighing(yes, 1));
    const [before, now] = [first, job].map(({ result }) => figure(result.validation[metric]));
    const curves = page.getByRole("img", { name: `${title} by epoch`, exact: true });
    await visit(`/jobs/${job.id}?over=${first.id}`);
    await see(`Validation ${name} ${before} → ${now}`);
    await curves.waitFor();

    await visit(`/compare?jobs=${first.id},${job.id}`);
    await curves.waitFor();
    assert.deepEqual((await cells(card("Scores")))[2], [`${title}, validation`, before, now]);

    await visit("/jobs");
    await page.getByRole("link", { name: `Val. ${name}` }).click();
    await page.waitForURL(new RegExp(`sort=validation.${metric}$`));
    await page.locator("th[aria-sort=ascending]").getByText(`Val. ${name}`).waitFor();
    assert.ok((await cells(page)).some((row) => row[3] === now));
  }

  for (const [parameter, values, metric, name] of [
    ["seed", [0, 1], "weighted_loss", "weighted loss"],
    ["class_weights.yes", [2, 9], "loss", "loss"],
  ]) {
    const sweep = { kind: "sweep", job: weighing(9, 0), parameter, values };
    const { id, result } = await service.run(sweep, "studies");
    await visit(`/studies/${id}`);
    await see(`with a validation ${name} of ${figure(result.best.validation[metric])}`);
    await card("Its jobs").getByText(`Val. ${name}`).waitFor();
    assert.deepEqual(
      (await cells(card("Its jobs"))).map((row) => row[2]),
      result.points.map(({ validation }) => figure(validation[metric])),
    );
  }
});

test("sentences give a regression's loss as RMSE", async (t) => {
  const { service, page, visit, see } = await open(t, browser);
  const body = quickJob(await service.upload(PENGUINS), "bill_length_mm");
  const first = await service.run(body);
  const second = await service.run({ ...body, seed: 1 });
  const [before, now] = [first, second].map(({ result }) => figure(result.validation.rmse));
  await visit(`/jobs/${second.id}?over=${first.id}`);
  await see(`Validation RMSE ${before} → ${now}`);

  const logged = await service.run({ ...body, target_transform: "log" });
  await visit(`/jobs/${logged.id}?over=${first.id}`);
  await see("which was scored on another scale");
  await page.locator(".legend").getByText("Validation", { exact: true }).waitFor();
  assert.equal(await page.getByText("Validation before").count(), 0);

  const best = ({ best }) => `validation RMSE of ${figure(best.validation.rmse)}`;
  const studies = [
    [{ kind: "sweep", values: [0, 0.1] }, best],
    [{ kind: "search", trials: 2, space: { seed: [1, 2] } }, best],
    [{ kind: "cross_validation", folds: 2 }, ({ mean }) => `RMSE is ${figure(mean.rmse)} ±`],
    [
      { kind: "size_curve", fractions: [0.5, 1] },
      ({ forecast }) => `Expect ${figure(Math.sqrt(forecast[0].loss))} (`,
    ],
    [
      { kind: "bias_variance", rounds: 2 },
      ({ loss }) => `the RMSE is ${figure(Math.sqrt(loss.value))}. Of its square`,
    ],
  ];
  for (const [design, sentence] of studies) {
    const { id, result } = await service.run({ ...design, job: body }, "studies");
    await visit(`/studies/${id}`);
    await see(sentence(result));
  }
});
