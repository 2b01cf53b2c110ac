// The list of studies.

import { datasetNames, shortId } from "../api/names.js";
import { KINDS } from "../study/kinds.js";
import { h } from "../ui/dom.js";
import { count, moment, words } from "../ui/format.js";
import { link } from "../ui/links.js";
import { filterBy, liveList } from "../ui/list.js";
import { badge, clipped, empty, heading, table } from "../ui/parts.js";
import { STATUSES, predicts } from "../ui/runs.js";
/** @import { Study } from "../api/types.js" */
/** @import { View } from "../ui/links.js" */

/** @type {View} */
export async function studiesView(place) {
  const filter = { kind: place.query.get("kind"), status: place.query.get("status") };
  /** @param {Study[]} studies */
  const draw = async (studies) => {
    if (studies.length === 0) {
      const start = h("a", { href: link("/jobs") }, "Open a finished job to start one");
      return place.query.size > 0 ? empty("No study matches.") : empty("No studies yet.", start);
    }
    const nameOf = await datasetNames(
      studies.map(({ spec }) => spec.job.dataset),
      place.signal,
    );
    /** @param {Study} study */
    const found = ({ kind, result, spec }) =>
      h("p", { class: "wrapped" }, result && KINDS[kind].answer(result, spec));
    return table(
      "Studies",
      [
        {
          title: "Study",
          cell: ({ id, kind }) => clipped(`${words(kind)} ${shortId(id)}`, link(`/studies/${id}`)),
        },
        { title: "Predicts", cell: ({ spec }) => predicts(spec.job, nameOf) },
        { title: "Status", cell: ({ status }) => badge(status) },
        { title: "Found", cell: found },
        { title: "Jobs", numeric: true, cell: ({ progress }) => count(progress.jobs_ended) },
        { title: "Created", cell: (study) => moment(study.created_at) },
      ],
      studies,
    );
  };
  const tools = [
    filterBy(
      place,
      "kind",
      "Any kind",
      Object.keys(KINDS).map((kind) => [kind, words(kind)]),
    ),
    filterBy(place, "status", "Any status", STATUSES),
  ];
  const list = await liveList(place, "/studies", filter, draw);
  return [heading("Studies"), h("div", { class: "card" }, h("div", { class: "row" }, tools), list)];
}
