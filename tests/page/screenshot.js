// Remakes docs/images/page.png, from a made-up table: `node tests/page/screenshot.js`.

import { join } from "node:path";
import { ROOT, Service, launchBrowser, settled } from "./harness.js";
import { noisyClasses } from "./tables.js";

const browser = await launchBrowser();
const service = await new Service().start();
try {
  const dataset = await service.upload(noisyClasses(4000), "example.csv");
  const job = { dataset, target: "answer", preset: "plain", optimizer: { epochs: 60 } };
  const first = await service.run({ ...job, name: "No regularisation" });
  const second = await service.run({
    ...job,
    name: "Some dropout",
    regularization: { dropout: 0.1 },
  });

  const page = await browser.newPage({
    viewport: { width: 1280, height: 720 },
    deviceScaleFactor: 1.5,
  });
  await page.goto(`${service.url}/#/jobs/${second.id}?over=${first.id}`);
  await settled(page);
  const { y, height } = await page.getByRole("region", { name: "What to try next" }).boundingBox();
  const clip = { x: 0, y: 0, width: 1280, height: y + height + 15 };
  await page.screenshot({ path: join(ROOT, "docs/images/page.png"), fullPage: true, clip });
} finally {
  await browser.close();
  await service.remove();
}
