// An image set, from its zip to predictions, on a service that has a token.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { zipSync } from "fflate";
import { cells, drop, launchBrowser, open } from "./harness.js";

const SIDE = 12;

const browser = await launchBrowser();
after(() => browser.close());

/** PNG files by path, of a white bar across or down. */
async function bars(page, count) {
  const draw = ([count, side]) =>
    Array.from({ length: count }, (_, n) => {
      const canvas = Object.assign(document.createElement("canvas"), { width: side, height: side });
      const [context, at] = [canvas.getContext("2d"), 1 + ((n >> 1) % (side - 3))];
      context.fillRect(0, 0, side, side);
      context.fillStyle = "white";
      context.fillRect(...(n % 2 ? [at, 0, 2, side] : [0, at, side, 2]));
      return [`${n % 2 ? "down" : "across"}/${n}.png`, canvas.toDataURL().split(",")[1]];
    });
  const files = await page.evaluate(draw, [count, SIDE]);
  return Object.fromEntries(files.map(([path, text]) => [path, Buffer.from(text, "base64")]));
}

const naturalSize = (image) =>
  image.evaluate(async (it) => (await it.decode(), [it.naturalWidth, it.naturalHeight]));

test("images are shown, trained on with augmentation, and predicted for", async (t) => {
  const { service, page, visit, card, press, see, shownId } = await open(t, browser, {
    token: "key",
  });
  await visit("/");
  await page.getByLabel("Token", { exact: true }).fill("key");
  await press("Sign in");
  const files = await bars(page, 120);
  await drop(page, "bars.zip", zipSync(files));
  await see("120 images");
  assert.deepEqual(await naturalSize(card("Images").locator("img").first()), [SIDE, SIDE]);
  const labels = await card("Images").locator("figcaption").allTextContents();
  assert.deepEqual([...new Set(labels)].sort(), ["across", "down"]);

  await page.getByText("More settings").click();
  await page.getByLabel("Preset").selectOption("plain");
  await page.getByLabel("Convolutions").fill('[{"channels": 8, "kernel": 3, "pool": 2}]');
  await page.getByLabel("Flip").selectOption("On");
  await page.getByLabel("Shift in pixels").fill("1");
  await page.getByLabel("Any other setting").fill('{"diagnosis": {"reference": "none"}}');
  await press("Train");
  const id = await shownId("jobs");
  const [width, height] = await naturalSize(card("Augmentation").getByRole("img"));
  assert.ok(width >= 8 * SIDE && height >= 4 * SIDE && height < 5 * SIDE, `${width} × ${height}`);
  await see("flip = true");
  assert.deepEqual(
    (await cells(card("Confusion matrix"))).map(([name]) => name),
    ["across", "down"],
  );

  await drop(page, "one.png", files["down/1.png"]);
  assert.equal((await cells(card("Predict")))[0][1], "down");
  await drop(
    page,
    "new.zip",
    zipSync({ "a.png": files["across/0.png"], "b.png": files["down/3.png"] }),
  );
  await see("2 rows in new.zip");
  const predicted = (await cells(card("Predict"))).map((row) => row.slice(1, 3).join(" "));
  assert.deepEqual(predicted, ["a.png across", "b.png down"]);

  await page.getByRole("link", { name: "Change and rerun" }).click();
  await press("Train");
  const jobs = [id, await shownId("jobs", id)].map((id) => service.get(`/jobs/${id}`));
  const [first, again] = await Promise.all(jobs);
  assert.deepEqual(again.spec, first.spec);
});
