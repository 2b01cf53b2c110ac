// A trained model's scores. Only a deliberate click scores the test rows.

import { post } from "../api/client.js";
import { SIDES } from "../api/follow.js";
import { errorsOf } from "../charts/errors.js";
import { h, swap } from "../ui/dom.js";
import { count, score, words } from "../ui/format.js";
import { card, folded, hint, notes, table } from "../ui/parts.js";
import { action } from "../ui/waiting.js";
/** @import { Evaluation, Job, Scores } from "../api/types.js" */
/** @import { TableColumn } from "../ui/parts.js" */

/** @param {Job} job */
export function scoresCard({ id, spec, result }) {
  const scores = h("div", {}, scoreTable(result));
  const look = async () => {
    /** @type {Evaluation & Scores & {looks: number}} */
    const evaluation = await post(`/jobs/${id}/evaluate`);
    const notice = looksNotice(evaluation);
    const calibration = "Of these losses, only the test rows' is after calibration.";
    swap(scores, scoreTable(result, evaluation));
    swap(
      test,
      result?.calibrated && hint(calibration),
      notice,
      notes(evaluation.warnings),
      folded("Errors on the test rows", errorsOf(evaluation)),
    );
    notice.focus();
  };
  const advice = hint("Do this once you have chosen a model. Each look is counted.");
  const offer = h("div", { class: "offer" }, action("Score the test rows", look), advice);
  const hasTestRows = spec.split.test > 0 || spec.split.test_dataset || spec.split.column;
  const test = h("div", { class: "stack" }, hasTestRows ? offer : hint("It has no test rows."));
  return card("Scores", null, scores, test);
}

/** @type {(result: Job["result"], test?: Scores) => HTMLElement} */
function scoreTable(result, test) {
  /** @type {(title: string, side?: Scores | null) => TableColumn<string> | false} */
  const column = (title, side) =>
    !!side && { title, numeric: true, cell: (metric) => score(metric, side[metric]) };
  const sides = SIDES.map((side) => column(words(side), result?.[side]));
  const metrics = Object.keys(result?.train ?? {});
  return table(
    "Scores",
    [{ title: "Score", cell: words }, ...sides, column("Test", test)],
    metrics,
  );
}

/** @param {{looks: number, rows: number}} evaluation */
function looksNotice({ looks, rows }) {
  const meaning =
    looks === 1
      ? "had never been scored, so this is a fair estimate."
      : `have now been scored ${count(looks)} times, over all jobs. ` +
        "Choosing between models by them makes their scores optimistic.";
  return h(
    "p",
    { class: `notice ${looks === 1 ? "good" : "warn"}`, tabindex: -1 },
    h("strong", {}, `Look ${count(looks)}`),
    ` These ${count(rows, "test row")} ${meaning}`,
  );
}
