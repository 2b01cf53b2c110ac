// The list of jobs, to filter, sort and pick from.

import { jobName } from "../api/names.js";
import { jobTable } from "../job/table.js";
import { h } from "../ui/dom.js";
import { amended, go, link } from "../ui/links.js";
import { filterBy, liveList } from "../ui/list.js";
import { empty, heading } from "../ui/parts.js";
import { STATUSES } from "../ui/runs.js";
import { MAX_COMPARED } from "./compare.js";
/** @import { Job } from "../api/types.js" */
/** @import { View } from "../ui/links.js" */

const FILTERS = ["status", "dataset", "study", "name", "tag"];

/** It outlives the view, so that jobs can be picked from several pages. @type {Set<string>} */
const picked = new Set();

/** @type {View} */
export async function jobsView(place) {
  const { query, signal } = place;
  const sort = query.get("sort") ?? "-created_at";
  const filters = FILTERS.filter((name) => query.get(name));
  const filter = Object.fromEntries(filters.map((name) => [name, query.get(name)]));
  const picker = jobPicker();

  /** @param {Job[]} jobs */
  const draw = async (jobs) => {
    if (jobs.length > 0) return jobTable(jobs, signal, picker.column, sortLink(sort), sort);
    if (filters.length > 0 || query.has("after")) return empty("No job matches.");
    return empty("No jobs yet.", h("a", { href: link("/") }, "Upload a file to train on"));
  };
  const list = await liveList(place, "/jobs", { ...filter, sort }, draw);

  const exact = ["name", "tag"].map((name) => {
    const about = {
      type: "search",
      "aria-label": `Filter by ${name}`,
      placeholder: `Exact ${name}`,
    };
    const input = h("input", { ...about, value: query.get(name) });
    input.addEventListener("change", () => go(amended({ [name]: input.value, after: null })));
    return input;
  });
  const narrowed = ["dataset", "study"]
    .filter((name) => filters.includes(name))
    .map((name) => {
      const href = amended({ [name]: null, after: null });
      return h("a", { class: "button", href, title: "Show all" }, `Of one ${name} ✕`);
    });
  const tools = [filterBy(place, "status", "Any status", STATUSES), exact, narrowed];
  return [
    heading("Jobs", { actions: picker.buttons }),
    h("div", { class: "card" }, h("div", { class: "row" }, tools), list),
  ];
}

/** A column's title is a link to its order, or to the reverse. @param {string} present */
function sortLink(present) {
  /** @type {NonNullable<Parameters<typeof jobTable>[3]>} */
  return (title, best) => {
    const reversed = best.startsWith("-") ? best.slice(1) : `-${best}`;
    const href = amended({ sort: present === best ? reversed : best, after: null });
    const direction = present.startsWith("-") ? "descending" : "ascending";
    const sorted = [best, reversed].includes(present) ? direction : undefined;
    return { title: h("a", { href, "data-key": title }, title), sorted };
  };
}

function jobPicker() {
  const onclick = () => go(link("/compare", { jobs: [...picked].join(",") }));
  const compare = h("button", { class: "primary", onclick });
  const clear = h("button", {}, "Clear");
  const update = () => {
    const isTooMany = picked.size > MAX_COMPARED;
    compare.disabled = picked.size < 2 || isTooMany;
    compare.textContent = isTooMany
      ? `Compare at most ${MAX_COMPARED}`
      : picked.size < 2
        ? "Tick jobs to compare"
        : `Compare ${picked.size} jobs`;
    clear.hidden = picked.size === 0;
  };
  clear.addEventListener("click", () => {
    picked.clear();
    for (const box of document.querySelectorAll("input")) box.checked = false;
    update();
  });
  update();
  /** @param {Job} job */
  const cell = (job) =>
    h("input", {
      type: "checkbox",
      "aria-label": `Pick ${jobName(job)}`,
      "data-key": job.id,
      checked: picked.has(job.id),
      onchange: () => (picked.delete(job.id) || picked.add(job.id), update()),
    });
  return {
    buttons: [clear, compare],
    column: { title: h("span", { class: "unseen" }, "Pick"), cell },
  };
}
