// Who is running what.

import { get } from "../api/client.js";
import { repeat } from "../api/follow.js";
import { shortId } from "../api/names.js";
import { h, whenChanged } from "../ui/dom.js";
import { count } from "../ui/format.js";
import { link } from "../ui/links.js";
import { card, clipped, empty, facts, heading, hint } from "../ui/parts.js";
import { progress } from "../ui/runs.js";
/** @import { Page, Worker } from "../api/types.js" */
/** @import { View } from "../ui/links.js" */

/** @type {View} */
export async function workersView({ signal }) {
  const box = h("div", { class: "cards" });
  const show = whenChanged(box);
  const refresh = async () => {
    /** @type {Page<Worker>} */
    const { items } = await get("/workers", { signal });
    const able = items.filter(({ slots }) => slots > 0);
    const nobody = "No worker is connected, so jobs will wait in the queue.";
    // A link that is drawn anew between press and release is not followed, so the links stay.
    const layout = able.map(({ name, slots, running }) => [
      name,
      slots,
      running.map((job) => job.job_id),
    ]);
    show(layout, () => (able.length ? able.map(workerCard) : empty(nobody)));
    const news = able.flatMap(changingParts);
    box.querySelectorAll(".changing").forEach((part, at) => part.replaceChildren(news[at]));
  };
  await refresh();
  repeat(signal, 1000, refresh);
  const queue = h(
    "a",
    { class: "button", href: link("/jobs", { status: "queued" }) },
    "Queued jobs",
  );
  return [heading("Workers", { actions: queue }), box];
}

/** @param {Worker} worker */
function workerCard({ name, slots, running }) {
  const busy = `${count(running.length)} of ${count(slots, "slot")} busy`;
  const changing = () => h("div", { class: "changing" });
  const jobs = running.map(({ job_id, name }) => [
    h("p", {}, clipped(name || `Job ${shortId(job_id)}`, link(`/jobs/${job_id}`))),
    changing(),
  ]);
  return card(
    name,
    h("span", { class: `badge ${running.length ? "busy" : "plain"}` }, busy),
    changing(),
    jobs.length ? jobs : hint("Idle."),
  );
}

/** What fills the card's `changing` parts, in their order. @param {Worker} worker */
const changingParts = ({ remote, version, last_seen_at, running }) => [
  facts(
    remote ? "Remote" : "In the service itself",
    `version ${version}`,
    remote && `last heard from at ${new Date(last_seen_at).toLocaleTimeString()}`,
  ),
  ...running.map(({ epoch, epochs }) =>
    progress(`Epoch ${count(epoch)} of ${count(epochs)}`, epoch, epochs),
  ),
];
