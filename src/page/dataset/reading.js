// How a file is read: the overrides to send with it, and what was detected.

import { h } from "../ui/dom.js";
import { field } from "../ui/inputs.js";
import { folded, hint } from "../ui/parts.js";
/** @import { Problem } from "../api/client.js" */
/** @import { Json } from "../api/types.js" */

/** @type {[name: string, label: string, examples: string][]} */
const OPTIONS = [
  ["delimiter", "Delimiter", "comma, semicolon, tab…"],
  ["decimal", "Decimal mark", "point or comma"],
  ["header", "Header row", "true or false"],
  ["header_line", "Header line", "its number, from 1"],
  ["encoding", "Encoding", "utf-8, windows-1252…"],
  ["date_format", "Dates", "dmy, mdy, %d/%m/%Y…"],
  ["time_zone", "Time zone", "Europe/Berlin, +09:00…"],
  ["missing_codes", "Codes for missing", "-999,0 or none"],
  ["sheet", "Sheet", "its name or number"],
  ["label_column", "Label column", "of a table beside images"],
];

/** @type {Record<string, string>} */
const DELIMITERS = { ",": "commas", ";": "semicolons", "\t": "tabs", "|": "pipes", " ": "spaces" };

export function readingOptions() {
  const inputs = OPTIONS.map(([name]) => h("input", { name, placeholder: "Detect" }));
  const fields = OPTIONS.map(([, label, examples], at) => field(label, inputs[at], examples));
  const element = folded(
    "Reading options",
    h("div", { class: "fields" }, fields),
    hint("They apply to the next file that you drop."),
  );
  return {
    element,
    values: () => Object.fromEntries(inputs.map(({ name, value }) => [name, value])),
    /** Points to the option that would settle a refusal, and passes the refusal on.
     * @param {Problem} problem */
    blame(problem) {
      const input = inputs.find(({ name }) => name === problem.field);
      element.open ||= Boolean(input);
      input?.focus();
      throw problem;
    },
  };
}

/** @param {Json} format */
export const detected = ({ kind, compression, encoding, delimiter, header, sheet }) => [
  kind !== "images" && `${kind}`.toUpperCase() + (compression ? ` in ${compression}` : ""),
  sheet && `sheet ${sheet}`,
  encoding?.toUpperCase(),
  delimiter && `split at ${DELIMITERS[delimiter] ?? delimiter}`,
  header != null && (header ? "with a header" : "no header"),
];
