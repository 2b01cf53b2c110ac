// Predictions for a dropped file.

import { post, queryString } from "../api/client.js";
import { isImageSet } from "../api/names.js";
import { readingOptions } from "../dataset/reading.js";
import { h } from "../ui/dom.js";
import { count, figure, percent } from "../ui/format.js";
import { dropZone, field } from "../ui/inputs.js";
import { card, clipped, hint, notes, table } from "../ui/parts.js";
import { download, load } from "../ui/waiting.js";
/** @import { Job, Json, Predictions } from "../api/types.js" */

const SHOWN_ROWS = 10;

/** @param {Job} job */
export function predictCard({ id, spec, result }) {
  const [path, outcome] = [`/jobs/${id}/predict`, h("div", { class: "stack" })];
  const options = readingOptions();
  const keep = h("input", { placeholder: "None" });
  const threshold = h("input", { placeholder: "0.5", inputmode: "decimal" });
  const best = result?.best_threshold;
  const takesImages = isImageSet(spec.dataset);
  const chosen = () => ({ ...options.values(), keep: keep.value, threshold: threshold.value });
  /** @type {{file: File, query: Json} | undefined} */
  let latest;

  /** @param {File} file */
  const predict = (file) => {
    const { query } = (latest = { file, query: chosen() });
    const content = async () => {
      /** @type {Predictions} */
      const answer = await post(path, file, { query }).catch(options.blame);
      const call = { method: "POST", body: file, query, accept: "text/csv" };
      const all = download("All predictions as CSV", "predictions.csv", path, call);
      const size = hint(`${count(answer.predictions.length, "row")} in `, clipped(file.name));
      return [notes(answer.warnings), firstRows(answer), h("div", { class: "offer" }, all, size)];
    };
    load(content, `Predicting for ${file.name}…`, outcome);
  };
  // An input also reports its change on losing the focus, which may be after the drop that used it.
  const onchange = () => {
    if (latest && queryString(latest.query) !== queryString(chosen())) predict(latest.file);
  };
  const fields = h(
    "div",
    { class: "fields even", onchange },
    !takesImages &&
      field("Columns to keep", keep, "Such as an id, to stand beside each prediction"),
    best != null &&
      field("Threshold", threshold, `${figure(best)} gives the best F1 on the validation rows`),
  );
  const takes = takesImages
    ? "One PNG or JPEG, or a zip of them"
    : "With the columns that it was trained on";
  return card(
    "Predict",
    null,
    dropZone("Drop a file to predict for", takes, predict),
    outcome,
    fields,
    !takesImages && options.element,
  );
}

/** @param {Predictions} answer */
function firstRows({ predictions, classes, probabilities, keep = {} }) {
  const rows = [...predictions.slice(0, SHOWN_ROWS).keys()];
  const kept = Object.entries(keep).map(([name, values]) => ({
    title: clipped(name),
    /** @param {number} row */
    cell: (row) => clipped(`${values[row] ?? ""}`),
  }));
  /** @param {number} row */
  const prediction = (row) => {
    const value = predictions[row];
    return typeof value === "string" ? clipped(value) : figure(value);
  };
  /** @param {number} row */
  const sureness = (row) =>
    percent(probabilities?.[row]?.[classes?.indexOf(`${predictions[row]}`) ?? 0]);
  return table(
    "Predictions",
    [
      { title: "Row", cell: (row) => row + 1 },
      ...kept,
      { title: "Prediction", numeric: !classes, cell: prediction },
      !!classes && { title: "Probability", numeric: true, cell: sureness },
    ],
    rows,
  );
}
