// Shows the view that the address names. All state worth sharing is in the address.

import { signOutButton } from "./api/token.js";
import { byId, h, swap } from "./ui/dom.js";
import { ID } from "./ui/links.js";
import { empty, heading } from "./ui/parts.js";
import { themeButton } from "./ui/theme.js";
import { failure, spinner } from "./ui/waiting.js";
import { compareView } from "./views/compare.js";
import { datasetView } from "./views/dataset.js";
import { datasetsView } from "./views/datasets.js";
import { jobView } from "./views/job.js";
import { jobsView } from "./views/jobs.js";
import { studiesView } from "./views/studies.js";
import { studyView } from "./views/study.js";
import { workersView } from "./views/workers.js";
/** @import { View } from "./ui/links.js" */

/** A view that takes longer than this gives way to a spinner. */
const PATIENCE_MS = 250;

/** @type {[pattern: string, section: string, view: View][]} */
const ROUTES = [
  ["/?", "data", datasetsView],
  [`/datasets/(${ID})`, "data", datasetView],
  ["/jobs", "jobs", jobsView],
  [`/jobs/(${ID})`, "jobs", jobView],
  ["/compare", "jobs", compareView],
  ["/studies", "studies", studiesView],
  [`/studies/(${ID})`, "studies", studyView],
  ["/workers", "workers", workersView],
];

const main = byId("main");
let shown = new AbortController();

/** @param {string} path */
function route(path) {
  for (const [pattern, section, view] of ROUTES) {
    const match = new RegExp(`^${pattern}$`).exec(path);
    if (match) return { section, view, id: match[1] ?? "" };
  }
  const home = h("a", { href: "#/" }, "Go to the start");
  const view = async () => [heading("Not found"), empty("Nothing is at this address.", home)];
  return { section: "", view, id: "" };
}

async function show() {
  shown.abort();
  const { signal } = (shown = new AbortController());
  const [path = "", search] = location.hash.slice(1).split("?");
  const { section, view, id } = route(path);
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.getAttribute("data-section") === section ? "page" : null;
  }
  byId("toast").replaceChildren();

  const slow = setTimeout(() => signal.aborted || swap(main, spinner("Loading…")), PATIENCE_MS);
  const content = await view({ id, query: new URLSearchParams(search), signal }).catch((error) => [
    heading(error.status === 404 ? "Not found" : "This could not be shown"),
    failure(error, show),
  ]);
  clearTimeout(slow);
  if (signal.aborted) return;

  swap(main, content);
  const title = main.querySelector("h1");
  document.title = `${title?.textContent} · fitwell`;
  if (main.dataset.path !== path) {
    main.dataset.path = path;
    scrollTo(0, 0);
    title?.focus();
  }
}

byId("tools").append(signOutButton, themeButton());
addEventListener("hashchange", show);
// A file that misses a drop zone would otherwise be opened in place of the page.
for (const name of ["dragover", "drop"]) addEventListener(name, (event) => event.preventDefault());
show();
