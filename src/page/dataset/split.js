// The inputs for the way of splitting the rows. "Automatic" sends nothing, and says what it came to.

import { Problem } from "../api/client.js";
import { h, swap } from "../ui/dom.js";
import { field, select } from "../ui/inputs.js";
import { clipped } from "../ui/parts.js";
/** @import { Dataset, Json } from "../api/types.js" */

/** The settings that together are one way of splitting. */
export const WAY_PATHS = ["by", "column", "group", "time", "as_feature"].map((it) => `split.${it}`);

/** The ways that name columns. Each is also the name of its setting. */
const BY_COLUMNS = ["column", "group", "time"];

/** @type {Record<string, [option: string, outcome: string]>} */
const WAYS = {
  auto: ["Automatic", "shuffled rows"],
  rows: ["Shuffled rows", "shuffled rows"],
  copies: ["Keep copies together", "copies kept together"],
  group: ["A group column", "the groups of "],
  time: ["A time column", "the order of "],
  column: ["A column of train, validation, test", "as marked in "],
};

/** @type {(split: Json) => {way: string, columns: string[]}} */
function wayOf(split) {
  const named = BY_COLUMNS.find((way) => split[way] != null);
  return { way: named ?? split.by ?? "auto", columns: named ? [split[named]].flat() : [] };
}

export class SplitControl {
  #names;
  #columns;
  /** What else was settled for the earlier job's way, so any change drops it. @type {Json} */
  #inherited;
  /** What "Automatic" last came to. */
  #automatic = wayOf({});
  #outcome = h("small");
  #columnFields = h("div", { class: "contents" });

  /**
   * @param {Dataset} dataset
   * @param {Json} split The settings to start from.
   */
  constructor({ columns }, split) {
    this.#names = columns.filter(({ type }) => type !== "image").map(({ name }) => name);
    const start = wayOf(split);
    this.#columns = start.columns;
    this.#inherited = split;
    const ways = Object.entries(WAYS);
    this.input = select(
      ways.map(([way, [option]]) => /** @type {[string, string]} */ ([way, option])),
      start.way,
    );
    this.input.addEventListener("input", () => {
      const { way, columns } = this.#automatic;
      swap(this.#outcome);
      this.#change(way === this.input.value ? columns : []);
    });
    const wayField = field("Split by", this.input);
    wayField.append(this.#outcome);
    this.element = h("div", { class: "fields split" }, wayField, this.#columnFields);
    this.#drawColumns();
  }

  get lacksColumn() {
    return BY_COLUMNS.includes(this.input.value) && this.#columns.length === 0;
  }

  /** By path. @returns {[string, unknown][]} */
  get settings() {
    const way = this.input.value;
    if (way === "auto") return [];
    if (!BY_COLUMNS.includes(way)) {
      // Unless it is told otherwise, an image set follows its folders.
      return [
        ["split.by", way],
        ["split.column", null],
      ];
    }
    if (this.lacksColumn) {
      const [title, detail] = ["No column", "choose the column to split by"];
      throw new Problem({
        status: 422,
        title,
        code: "missing_field",
        field: `split.${way}`,
        detail,
      });
    }
    return [
      [`split.${way}`, this.#columns.length > 1 ? this.#columns : this.#columns[0]],
      ["split.by", this.#inherited.by],
      ["split.as_feature", this.#inherited.as_feature],
    ];
  }

  /** The input at fault when the setting at `path` is refused. @param {string} path */
  inputFor(path) {
    if (!WAY_PATHS.includes(path)) return undefined;
    return this.#columnFields.querySelector("select") ?? this.input;
  }

  /** @param {Json} split What the settings come to as things stand. */
  suggest(split) {
    if (this.input.value !== "auto") return;
    const { way, columns } = (this.#automatic = wayOf(split));
    const names = columns.length > 0 && h("code", {}, clipped(columns.join(", ")));
    swap(this.#outcome, "Chosen: ", WAYS[way][1], names);
  }

  /** @param {string[]} columns */
  #change(columns) {
    this.#columns = columns;
    this.#inherited = {};
    this.#drawColumns();
  }

  /** A time may be in several columns, such as year, month and day, so it always offers one more. */
  #drawColumns() {
    const way = this.input.value;
    const nInputs = way === "time" ? this.#columns.length + 1 : +BY_COLUMNS.includes(way);
    const fields = Array.from({ length: nInputs }, (_, index) => {
      const none = index === 0 ? "Choose a column…" : "None";
      const input = select([["", none], ...this.#names], this.#columns[index]);
      input.addEventListener("input", () =>
        this.#change(this.#columns.toSpliced(index, 1, input.value).filter(Boolean)),
      );
      return field(index === 0 ? "Split column" : `Time column ${index + 1}`, input);
    });
    swap(this.#columnFields, fields);
  }
}
