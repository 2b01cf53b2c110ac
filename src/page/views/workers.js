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
    show(able, () => (able.length ? able.map(workerCard) : empty(nobody)));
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
function workerCard({ name, remote, slots, version, last_seen_at, running }) {
  const busy = `${count(running.length)} of ${count(slots, "slot")} busy`;
  const jobs = running.map(({ job_id, name, epoch, epochs }) => [
    h("p", {}, clipped(name || `Job ${shortId(job_id)}`, link(`/jobs/${job_id}`))),
    progress(`Epoch ${count(epoch)} of ${count(epochs)}`, epoch, epochs),
  ]);
  return card(
    name,
    h("span", { class: `badge ${running.length ? "busy" : "plain"}` }, busy),
    facts(
      remote ? "Remote" : "In the service itself",
      `version ${version}`,
      remote && `last heard from at ${new Date(last_seen_at).toLocaleTimeString()}`,
    ),
    jobs.length ? jobs : hint("Idle."),
  );
}
