// Starts the real binary on loopback, and opens its page in headless Chromium.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

export const ROOT = resolve(import.meta.dirname, "../..");
export const PENGUINS = readFileSync(join(ROOT, "examples/penguins.csv"), "utf8");
/** Only there so that a hang fails. No test measures speed. */
const PATIENCE_MS = 60_000;

export function launchBrowser() {
  const found = execFileSync("sh", ["-c", 'command -v "${CHROMIUM:-chromium}"']);
  return chromium.launch({ executablePath: `${found}`.trim() });
}

export class Service {
  #directory = mkdtempSync(join(tmpdir(), "fitwell-page-"));
  #process;
  url = "http://127.0.0.1:0";

  constructor({ token, flags = [] } = {}) {
    this.token = token;
    this.flags = token ? [...flags, "--token", token] : flags;
  }

  /** A second start has the same port and data. */
  async start() {
    const target = resolve(ROOT, process.env.CARGO_TARGET_DIR ?? "target");
    const binary = process.env.FITWELL_BIN ?? join(target, "debug/fitwell");
    const place = ["--bind", new URL(this.url).host, "--data-dir", this.#directory];
    this.#process = spawn(binary, ["serve", ...place, "--log-level", "error", ...this.flags], {
      env: {},
      stdio: ["ignore", "pipe", "inherit"],
    });
    for await (const line of createInterface(this.#process.stdout)) {
      const [url] = line.match(/(?<=listening on )http:\S+/) ?? [];
      if (url) return Object.assign(this, { url });
    }
    throw new Error(`${binary} did not start`);
  }

  async kill() {
    if (this.#process.kill("SIGKILL")) await once(this.#process, "exit");
  }

  async remove() {
    await this.kill();
    rmSync(this.#directory, { recursive: true });
  }

  async call(method, path, body) {
    const response = await fetch(`${this.url}/v1${path}`, {
      method,
      headers: this.token ? { authorization: `Bearer ${this.token}` } : {},
      body: typeof body === "string" || body instanceof Buffer ? body : JSON.stringify(body),
    });
    const text = await response.text();
    assert.ok(response.ok, text);
    return text && JSON.parse(text);
  }

  get = (path) => this.call("GET", path);
  post = (path, body) => this.call("POST", path, body);

  /** The new dataset's id. */
  async upload(file, name = "data.csv") {
    return (await this.post(`/datasets?${new URLSearchParams({ name })}`, file)).id;
  }

  /** A job or a study, once it has ended. */
  async run(body, kind = "jobs") {
    let run = await this.post(`/${kind}`, body);
    while (!run.finished_at) run = await this.get(`/${kind}/${run.id}?wait=60`);
    return run;
  }
}

/**
 * A fresh service and tab, for the length of a test. The test also fails if the page throws, breaks
 * its content security policy, opens an alert, or asks anything of another address.
 */
export async function open(test, browser, { window, ...settings } = {}) {
  const service = await new Service(settings).start();
  const context = await browser.newContext({ viewport: { width: 1280, height: 800 }, ...window });
  context.setDefaultTimeout(PATIENCE_MS);
  const faults = [];
  context.on("weberror", (event) => faults.push(event.error().stack));
  context.on("dialog", (dialog) => (faults.push(dialog.message()), dialog.dismiss()));
  context.on("console", (message) => {
    const isRefusedCall = message.text().startsWith("Failed to load resource");
    if (message.type() === "error" && !isRefusedCall) faults.push(message.text());
  });
  context.on("request", (request) => {
    if (new URL(request.url()).origin !== service.url) faults.push(request.url());
  });
  test.after(async () => {
    await context.close();
    await service.remove();
    assert.deepEqual(faults, []);
  });
  const page = await context.newPage();
  return {
    service,
    page,
    /** Waits for the view, unless the token's prompt comes first. */
    async visit(path) {
      await page.goto(`${service.url}/#${path}`);
      await page.locator(`main[data-path="${path.split("?")[0]}"], dialog`).waitFor();
    },
    card: (name) => page.getByRole("region", { name, exact: true }),
    press: (name) => page.getByRole("button", { name, exact: true }).click(),
    see: (text) => page.getByText(text).filter({ visible: true }).first().waitFor(),
    /** The id in the address, once that is of this kind and not `other`. */
    async shownId(kind, other) {
      const idOf = (url) => new RegExp(`#/${kind}/([\\w-]+)`).exec(url)?.[1];
      await page.waitForURL((url) => ![undefined, other].includes(idOf(url)));
      return idOf(page.url());
    },
  };
}

/** Drops a file on the view's drop zone, as from a file manager. */
export async function drop(page, name, content) {
  const dataTransfer = await page.evaluateHandle(
    ([name, bytes]) => {
      const transfer = new DataTransfer();
      transfer.items.add(new File([Uint8Array.from(atob(bytes), (c) => c.charCodeAt(0))], name));
      return transfer;
    },
    [name, Buffer.from(content).toString("base64")],
  );
  await page.locator(".drop").dispatchEvent("drop", { dataTransfer });
}

/** The bytes that a button downloads. */
export async function downloaded(page, name) {
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    page.getByRole("button", { name, exact: true }).click(),
  ]);
  return readFileSync(await download.path());
}

/** The text of each cell in the body of the first table within `part`, once there is one. */
export function cells(part) {
  const read = (body) => [...body.rows].map((row) => [...row.cells].map((it) => it.textContent));
  return part.locator("tbody").first().evaluate(read);
}

/** Retries `check` until it stops throwing. */
export async function eventually(check) {
  for (const started = Date.now(); ; await new Promise((resolve) => setTimeout(resolve, 50))) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() - started > PATIENCE_MS) throw error;
    }
  }
}

/** Waits until nothing is loading. A click is lost if its target moves before the button is up. */
export const settled = (page) =>
  page.waitForFunction(() => document.querySelector("h1") && !document.querySelector(".spinner"));
