// The keyboard, the themes, a narrow window, and axe's rules of accessibility.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import axe from "axe-core";
import { PENGUINS, launchBrowser, open, settled } from "./harness.js";
import { quickJob } from "./tables.js";

const browser = await launchBrowser();
after(() => browser.close());

test("the keyboard alone gets from a file to a remedy", async (t) => {
  const { page, visit, see } = await open(t, browser);
  const tabTo = async (name) => {
    const focused = () =>
      page.evaluate(({ activeElement: it } = document) => it.ariaLabel ?? it.textContent);
    for (let presses = 0; (await focused()) !== name; presses++) {
      assert.ok(presses < 60, `Tab never reaches ${name}`);
      await page.keyboard.press("Tab");
    }
  };
  // Playwright starts to intercept the dialog some time after this call, and a key could come first.
  const opening = page.waitForEvent("filechooser");
  await visit("/");
  await settled(page);
  await tabTo("Drop a file here, or choose one");
  await page.keyboard.press("Space");
  const chooser = await opening;
  await chooser.setFiles({
    name: "penguins.csv",
    mimeType: "text/csv",
    buffer: Buffer.from(PENGUINS),
  });
  await see("Train a model");
  await tabTo("Column to predict");
  await page.keyboard.type("species");
  await tabTo("λ");
  await page.keyboard.type("10\n");
  await see("It underfits");
  await tabTo("Lower λ");
  await page.keyboard.press("Enter");
  await see("lower than for");
});

test("the theme follows the system until the other one is chosen", async (t) => {
  const { page, visit, press } = await open(t, browser, { window: { colorScheme: "dark" } });
  const isDark = async () => {
    const ground = await page.evaluate(() => getComputedStyle(document.body).backgroundColor);
    return ground.match(/\d+/)[0] < 128;
  };
  await visit("/");
  assert.equal(await isDark(), true);
  await press("Dark theme");
  await page.reload();
  assert.equal(await isDark(), false);
});

for (const [colorScheme, width] of [
  ["light", 360],
  ["dark", 1280],
]) {
  test(`each view passes axe and fits its window, ${colorScheme} and ${width} wide`, async (t) => {
    const window = { colorScheme, viewport: { width, height: 800 } };
    const { service, page, visit } = await open(t, browser, { window });
    const dataset = await service.upload(PENGUINS);
    const body = quickJob(dataset, "sex");
    const job = await service.run(body);
    const study = await service.run({ kind: "sweep", job: body, values: [0, 1] }, "studies");
    const other = study.result.points[1].job_id;
    for (const path of [
      "/",
      `/datasets/${dataset}?from=${job.id}`,
      "/jobs",
      `/jobs/${other}?over=${job.id}`,
      `/compare?jobs=${job.id},${other}`,
      "/studies",
      "/workers",
      `/studies/${study.id}`,
    ]) {
      await visit(path);

      await settled(page);
      if (path === "/") await page.evaluate(axe.source);
      const { violations } = await page.evaluate(() => globalThis.axe.run({ preload: false }));
      const found = violations.flatMap(({ id, nodes }) =>
        nodes.map(({ html }) => `${id}: ${html}`),
      );
      assert.deepEqual(found, [], path);
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), width, path);
    }
  });
}
