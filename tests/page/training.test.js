// From a dropped file to a remedy, and on to the model's use.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import {
  PENGUINS,
  cells,
  downloaded,
  drop,
  eventually,
  launchBrowser,
  open,
  settled,
} from "./harness.js";
import { csv, endlessJob, noisyClasses, quickJob } from "./tables.js";

const browser = await launchBrowser();
after(() => browser.close());

/** How far to the right, from 0 to 1, the canvas has solid and faint orange: the validation curves. */
const validationReach = (page) =>
  page.locator(".lines canvas").evaluate((canvas) => {
    const { width, height } = canvas;
    const { data } = canvas.getContext("2d").getImageData(0, 0, width, height);
    const reach = { solid: 0, faint: 0 };
    for (let at = 0; at < data.length; at += 4) {
      const [red, green, blue, alpha] = data.subarray(at, at + 4);
      if (red < 220 || green > 120 || blue > 30 || alpha < 100) continue;
      const kind = alpha > 240 ? "solid" : "faint";
      reach[kind] = Math.max(reach[kind], ((at / 4) % width) / width);
    }
    return reach;
  });

test("a dropped file is trained on, diagnosed, and cured by its first remedy", async (t) => {
  const { service, page, visit, card, press, see, shownId } = await open(t, browser);
  await visit("/");
  await see("No datasets yet");
  await drop(page, "survey.csv", noisyClasses(1200).replaceAll(",", ";"));
  await see("split at semicolons");
  assert.deepEqual((await cells(card("Columns")))[12].slice(1), [
    "answer",
    "category",
    "0",
    "2 different",
  ]);

  await page.getByLabel("Column to predict").selectOption("answer");
  await page.getByLabel("Use x11").uncheck();
  await page.getByLabel("λ").fill("1e-6");
  await page.getByLabel("Dropout").fill(".01");
  await page.getByLabel("Early stopping").selectOption("Off");
  await page.getByText("More settings").click();
  await page.getByLabel("Preset").selectOption("plain");
  await page.getByLabel("Hidden layers").fill("96, 64");
  await page.getByLabel("Epochs", { exact: true }).fill("200");
  await page.locator('[aria-label="Batch size"][placeholder="128"]').waitFor();
  await press("Train");

  await see("It overfits");
  const first = await service.get(`/jobs/${await shownId("jobs")}`);
  const { regularization, early_stopping, model, features } = first.spec;
  assert.deepEqual(
    [regularization.lambda, regularization.dropout, early_stopping, model.hidden, features.ignore],
    [1e-6, 0.01, false, [96, 64], ["x11"]],
  );
  const diagnosis = await service.get(`/jobs/${first.id}/diagnosis`);
  const { losses } = diagnosis.cross_validation ?? diagnosis;
  const dots = await page
    .locator(".losses .dot")
    .evaluateAll((all) => all.map((it) => it.offsetLeft));
  [losses.baseline, losses.reference, losses.train, losses.validation].forEach((loss, row) =>
    assert.ok(Math.abs(dots[row] / dots[3] - loss / losses.validation) < 0.02, `${dots}`),
  );
  await eventually(async () => assert.ok((await validationReach(page)).solid > 0.9));

  await card("What to try next").getByRole("button").first().click();
  const cured = await service.get(`/jobs/${await shownId("jobs", first.id)}?wait=60`);
  const [before, now] = [first, cured].map((job) => job.result.validation.loss.toPrecision(3));
  assert.ok(now < before / 1.5);
  await see(`Validation loss ${before} → ${now}`);
  await page.reload();
  await see("Validation before");
  await eventually(async () => {
    const { solid, faint } = await validationReach(page);
    assert.ok(solid > 0 && solid < 0.6 && faint > 0.9, "the short new curve lies over the old");
  });
});

test("curves grow while a job runs, through a restart, until it is stopped", async (t) => {
  const { service, page, visit, card, press, see } = await open(t, browser);
  const { id } = await service.post("/jobs", endlessJob(await service.upload(PENGUINS)));
  await visit(`/jobs/${id}`);
  const epoch = () => page.locator("progress[value]").evaluate((bar) => bar.value);
  const reading = () => page.locator(".legend b").last().textContent();
  const [firstEpoch, firstReading] = [await epoch(), await reading()];
  await eventually(async () => assert.ok((await epoch()) > firstEpoch));
  await eventually(async () => assert.notEqual(await reading(), firstReading));

  await service.kill();
  await see("The service is not answering");
  await service.start();
  await page.locator("#offline").waitFor({ state: "hidden" });

  await press("Stop");
  await see("Cancelled");
  await card("Confusion matrix").locator("table").waitFor();
  const { validation } = await service.get(`/jobs/${id}/curves`);
  assert.equal(await reading(), validation.loss.at(-1).toPrecision(3));
});

test("dragging zooms in, and the legend reads the epoch under the pointer", async (t) => {
  const { service, page, visit, see } = await open(t, browser);
  const optimizer = { epochs: 1000 };
  const { id } = await service.run(quickJob(await service.upload(PENGUINS), "sex", { optimizer }));
  await visit(`/jobs/${id}?log=true`);
  await settled(page);
  const { x, y, width } = await page.locator(".u-over").boundingBox();
  await page.mouse.move(x + 0.2 * width, y + 50);
  await page.mouse.down();
  await page.mouse.move(x + 0.3 * width, y + 50, { steps: 3 });
  await page.mouse.up();
  await page.mouse.move(x + 0.5 * width, y + 50);
  await see(/^Epoch 2[45]\d$/);
  const [epoch, ...readings] = await page.locator(".legend .reading").allTextContents();
  const { items } = await service.get(`/jobs/${id}/metrics?limit=1&after=${epoch.slice(6) - 1}`);
  assert.deepEqual(
    readings,
    [items[0].train, items[0].validation].map(({ loss }) => loss.toPrecision(3)),
  );
});

test("only a click scores the test rows, and each look is shown", async (t) => {
  const { service, page, visit, card, press, see } = await open(t, browser);
  const { id } = await service.run(quickJob(await service.upload(PENGUINS), "species"));
  await visit(`/jobs/${id}`);
  const { validation } = await service.get(`/jobs/${id}/fit`);
  const matrix = (await cells(card("Confusion matrix"))).map((row) => row.slice(1, -1).map(Number));
  assert.deepEqual(matrix, validation.confusion);
  assert.equal((await cells(card("Which columns matter"))).length, 7);

  await settled(page);
  await press("Score the test rows");
  await see("Look 1");
  const { loss, looks } = await service.post(`/jobs/${id}/evaluate`);
  assert.deepEqual([(await cells(card("Scores")))[0][3], looks], [loss.toPrecision(3), 2]);
  await page.reload();
  await settled(page);
  await press("Score the test rows");
  await see("scored 3 times");
});

test("a model predicts for a dropped file, and its files download", async (t) => {
  const { service, page, visit, card, see } = await open(t, browser);
  const { id } = await service.run(quickJob(await service.upload(PENGUINS), "body_mass_g"));
  await visit(`/jobs/${id}`);
  await card("Residuals").getByText("68 validation rows", { exact: true }).waitFor();

  await drop(page, "short.csv", "island\nDream\n");
  await card("Predict").getByRole("alert").getByText("species").waitFor();
  await page.getByLabel("Columns to keep").fill("island");
  await drop(page, "new.csv", PENGUINS.replace("Torgersen", "Atlantis"));
  await see("344 rows in new.csv");
  await card("Predict").locator(".notice").getByText("Atlantis").waitFor();
  const [, second] = (await service.post(`/jobs/${id}/predict`, PENGUINS)).predictions;
  const shown = ["2", "Torgersen", Math.round(second).toLocaleString("en")];
  assert.deepEqual((await cells(card("Predict")))[1], shown);

  const lines = `${await downloaded(page, "All predictions as CSV")}`.trim().split("\n");
  assert.deepEqual([lines.length, lines[0]], [345, "island,prediction"]);
  assert.match(`${await downloaded(page, "Curves as SVG")}`, /^<svg/);
  const onnx = await fetch(`${service.url}/v1/jobs/${id}/model.onnx`);
  assert.deepEqual(await downloaded(page, "ONNX model"), Buffer.from(await onnx.arrayBuffer()));
});

test("two features get a decision boundary that is the right way up", async (t) => {
  const { service, visit, card } = await open(t, browser);
  const corner = csv(["across", "up", "y"], 400, (normal) => {
    const [across, up] = [normal(), normal()];
    return [across, up, across > 0 && up > 0 ? "top right" : "elsewhere"];
  });
  await visit(`/jobs/${(await service.run(quickJob(await service.upload(corner), "y"))).id}`);
  const plot = card("Decision boundary");
  const corners = await plot.locator("image").evaluate(async (image) => {
    await image.decode();
    const context = new OffscreenCanvas(2, 2).getContext("2d");
    context.drawImage(image, 0, 0, 2, 2);
    const { data } = context.getImageData(0, 0, 2, 2);
    return [0, 4, 8, 12].map((at) => (data[at] > data[at + 2] ? "orange" : "blue"));
  });
  assert.deepEqual(corners, ["blue", "orange", "blue", "blue"]);
  assert.equal(await plot.locator("circle").count(), 360, "no test row is drawn");
});

test("a job is run again with one change and all its other settings", async (t) => {
  const { service, page, visit, press, shownId } = await open(t, browser);
  const job = await service.run({
    ...quickJob(await service.upload(PENGUINS), "sex"),
    preset: "tuned",
    model: { hidden: [] },
    features: { ignore: ["year"], types: { body_mass_g: "category" } },
    split: { validation: 0.4, seed: 3 },
    early_stopping: { patience: 3, monitor: "f1" },
    class_weights: { male: 2 },
  });
  await visit(`/jobs/${job.id}`);
  await settled(page);
  await page.getByRole("link", { name: "Change and rerun" }).click();
  await page.getByLabel("λ", { exact: true }).fill("0.5");
  await press("Train");
  const { spec } = await service.get(`/jobs/${await shownId("jobs", job.id)}`);
  job.spec.regularization.lambda = 0.5;
  assert.deepEqual(spec, job.spec);
});
