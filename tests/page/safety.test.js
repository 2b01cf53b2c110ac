// The token, hostile text, and what the page says when something goes wrong.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { PENGUINS, cells, downloaded, drop, launchBrowser, open, settled } from "./harness.js";
import { csv, endlessJob, quickJob } from "./tables.js";

const browser = await launchBrowser();
after(() => browser.close());

test("a shared link asks for the token, and shows its job once that is right", async (t) => {
  const { service, page, visit, press, see } = await open(t, browser, { token: "open sesame" });
  const { id } = await service.run(
    quickJob(await service.upload(PENGUINS), "sex", { name: "secret" }),
  );
  const addresses = [];
  page.on("request", (request) => addresses.push(request.url()));
  const signIn = async (token) => {
    await page.getByLabel("Token", { exact: true }).fill(token);
    await page.keyboard.press("Enter");
  };

  await visit(`/jobs/${id}`);
  await signIn("wrong");
  await see("That token was refused");
  await page.keyboard.press("Escape");
  await signIn("open sesame");
  await see("secret");
  await page.reload();
  assert.equal(JSON.parse(await downloaded(page, "Job as JSON")).id, id);
  assert.ok(addresses.every((address) => !address.includes("sesame")));

  const stored = () => page.evaluate(() => [sessionStorage.length, localStorage.length]);
  assert.deepEqual(await stored(), [1, 0], "it is kept for this tab alone");
  await press("Sign out");
  await page.getByLabel("Remember it").check();
  assert.deepEqual(await stored(), [0, 0]);
  await signIn("open sesame");
  await see("secret");
  assert.deepEqual(await stored(), [0, 1]);
});

test("hostile names and labels stay text in every view", async (t) => {
  const { service, page, visit, card, press, see, shownId } = await open(t, browser);
  const markup = (n) => `"'><img src=x onerror=alert(${n})><script>alert(${n})</script>`;
  const [fileName, target, jobName] = [markup(1), markup(2), markup(3)];
  const [features, labels] = [
    ["__proto__", markup(4)],
    ["constructor", markup(5) + "w".repeat(200)],
  ];
  const file = csv([...features, target], 200, (normal) => {
    const [a, b] = [normal(), normal()];
    return [a, b, labels[+(a > b)]];
  });
  const showsAsText = async (...texts) => {
    for (const text of texts) await see(text);
    await settled(page);
    assert.equal(await page.locator("main img, main script").count(), 0);
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
  };

  await visit("/");
  await drop(page, fileName, file);
  await showsAsText(fileName, ...features, ...labels);
  await page.getByLabel("Column to predict").selectOption({ value: target });
  await page.getByText("More settings").click();
  await page.getByLabel("Name").fill(jobName);
  await page.getByLabel("Preset").selectOption("plain");
  await press("Train");

  const id = await shownId("jobs");
  assert.deepEqual(
    (await cells(card("Confusion matrix"))).map(([name]) => name),
    labels.toSorted(),
  );
  await card("Decision boundary").getByText(features[1]).waitFor();
  await page.getByLabel("Columns to keep").fill("__proto__");
  await drop(page, fileName, file);
  assert.equal((await cells(card("Predict")))[0][1], file.split("\n")[1].split(",")[0]);
  await showsAsText(jobName, target, ...labels);
  assert.equal(await page.title(), `${jobName} · fitwell`);

  const { spec } = await service.get(`/jobs/${id}`);
  const values = features.map((name) => [name]);
  const study = await service.run(
    { kind: "sweep", job: spec, parameter: "features.ignore", values },
    "studies",
  );
  for (const [path, ...texts] of [
    [`/studies/${study.id}`, "onerror=alert(4)", target],
    [`/compare?jobs=${id},${study.result.points[1].job_id}`, jobName, "onerror=alert(4)"],
    ["/studies", fileName, target],
    ["/jobs", jobName, target],
    ["/", fileName],
    [`/jobs?${new URLSearchParams({ status: markup(6) })}`, markup(6)],
  ]) {
    await visit(path);
    await showsAsText(...texts);
  }
});

test("a refusal names its cause, beside the input at fault", async (t) => {
  const { service, page, visit, press, see } = await open(t, browser);
  const alert = (text) => page.getByRole("alert").filter({ hasText: text }).waitFor();
  const faulty = (label) => page.locator(`[aria-label^="${label}"][aria-invalid]`).waitFor();
  await visit("/");
  await drop(page, "empty.csv", "");
  await alert("empty");
  await page.getByText("Reading options").click();
  await page.getByLabel("Header row").fill("false");
  await drop(page, "penguins.csv", PENGUINS);
  await see("345 rows");

  await visit(`/datasets/${await service.upload(PENGUINS)}`);
  await see("344 rows");
  await page.getByLabel("Column to predict").selectOption("sex");
  await see("Left out 11 rows");
  await page.getByLabel("Dropout").fill("1.5");
  await press("Train");
  await Promise.all([alert("1.5"), faulty("Dropout")]);
  await page.getByLabel("Dropout").fill("");
  await page.getByText("More settings").click();
  await page.getByLabel("Any other setting").fill("{");
  await Promise.all([alert("Invalid JSON"), faulty("Any other setting")]);
  await page.getByLabel("Any other setting").fill('{"lambda": 1}');
  await alert("did you mean regularization.lambda");
  assert.deepEqual((await service.get("/jobs")).items, []);
});

test("what failed, is gone or cannot be reached says so", async (t) => {
  const { service, page, visit, card, press, see } = await open(t, browser);
  const dataset = await service.upload(PENGUINS);
  const optimizer = { kind: "sgd", learning_rate: 1.2, batch_size: 1000, epochs: 500 };
  const diverged = await service.run(
    quickJob(dataset, "body_mass_g", { optimizer, model: { hidden: [] } }),
  );
  await visit(`/jobs/${diverged.id}`);
  await see("The loss stopped being finite");
  await page.getByLabel("Log scale").check();
  await page.getByRole("img", { name: "Loss by epoch" }).waitFor();

  const finished = await service.run(quickJob(dataset, "sex"));
  const running = await service.post("/jobs", endlessJob(dataset));
  await visit(`/datasets/${dataset}`);
  await card("Columns").waitFor();
  await press("Delete");
  await press("Delete the dataset");
  await page.locator("#toast").getByText("cancel").waitFor();

  await visit(`/jobs/${running.id}`);

  await service.call("DELETE", `/jobs/${running.id}`);
  await page.locator("#toast").getByText(running.id).waitFor();
  await page.reload();
  await page.getByRole("heading", { name: "Not found" }).waitFor();
  await visit("/jobs/../datasets");
  await see("Nothing is at this address");

  await service.call("DELETE", `/datasets/${dataset}`);
  await visit(`/jobs/${finished.id}?over=${running.id}`);
  await see("a deleted dataset");
  await card("Confusion matrix").getByText("was deleted").waitFor();

  await service.kill();
  await page.getByRole("link", { name: "Studies" }).click();
  await see("No answer");
  await service.start();
  await press("Try again");
  await see("No studies yet");
});
