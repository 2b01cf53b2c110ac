// The start: upload a file, or pick one from before.

import { post } from "../api/client.js";
import { datasetName } from "../api/names.js";
import { readingOptions } from "../dataset/reading.js";
import { h } from "../ui/dom.js";
import { count, moment } from "../ui/format.js";
import { dropZone } from "../ui/inputs.js";
import { go, link } from "../ui/links.js";
import { liveList } from "../ui/list.js";
import { card, clipped, empty, facts, heading, table } from "../ui/parts.js";
import { load } from "../ui/waiting.js";
/** @import { Dataset } from "../api/types.js" */
/** @import { View } from "../ui/links.js" */

const FORMATS = "CSV, Excel, Parquet, JSON, NumPy, ARFF, LIBSVM, or a zip of labelled images";
const MAX_NAME_CHARS = 255;

/** @type {View} */
export async function datasetsView(place) {
  const outcome = h("div", { class: "stack" });
  const options = readingOptions();
  /** @param {File} file */
  const upload = (file) => {
    const send = async () => {
      const query = { name: [...file.name].slice(0, MAX_NAME_CHARS).join(""), ...options.values() };
      const dataset = await post("/datasets", file, { query }).catch(options.blame);
      // An upload outlives this view, and must not pull the user back from another.
      if (!place.signal.aborted) go(link(`/datasets/${dataset.id}`));
      return null;
    };
    load(send, `Reading ${file.name}…`, outcome);
  };
  const purpose = "Train a network, see whether it underfits or overfits, and run the cure.";
  return [
    heading("Data", { below: facts(purpose) }),
    dropZone("Drop a file here, or choose one", FORMATS, upload),
    outcome,
    options.element,
    card("Datasets", null, await liveList(place, "/datasets", {}, datasetTable)),
  ];
}

/** @param {Dataset[]} datasets */
async function datasetTable(datasets) {
  if (datasets.length === 0) return empty("No datasets yet. Drop a file above to begin.");
  /** @param {Dataset} dataset */
  const holds = ({ shape, columns }) =>
    shape ? `Images of ${shape.slice(0, 2).join(" × ")}` : count(columns.length, "column");
  return table(
    "Datasets",
    [
      { title: "Name", cell: (it) => clipped(datasetName(it), link(`/datasets/${it.id}`)) },
      { title: "Rows", numeric: true, cell: (it) => count(it.rows) },
      { title: "Holds", cell: holds },
      { title: "Uploaded", cell: (it) => moment(it.created_at) },
      { title: "Jobs", cell: (it) => h("a", { href: link("/jobs", { dataset: it.id }) }, "Jobs") },
    ],
    datasets,
  );
}
