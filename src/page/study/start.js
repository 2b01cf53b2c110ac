// The form that starts a study of a job.

import { post, studyDefaults } from "../api/client.js";
import { h, swap } from "../ui/dom.js";
import { words } from "../ui/format.js";
import { field, typed } from "../ui/inputs.js";
import { go, link } from "../ui/links.js";
import { card, icon } from "../ui/parts.js";
import { load } from "../ui/waiting.js";
import { KINDS } from "./kinds.js";
/** @import { Job } from "../api/types.js" */

/** @param {Job} job */
export function studyCard({ spec }) {
  const [fields, outcome] = [h("div", { class: "fields roomy" }), h("div", { class: "stack" })];
  const start = h("button", {}, icon("play"), "Start the study");
  let kind = "sweep";
  /** @param {string} chosen */
  const choose = (chosen) => {
    kind = chosen;
    const inputs = KINDS[kind].options.map(([name, label, placeholder]) =>
      field(label, h("input", { name, placeholder, spellcheck: "false" })),
    );
    swap(fields, inputs, start);
    const shown = [...fields.querySelectorAll("input")];
    studyDefaults(kind).then((defaults) =>
      shown.forEach((input) => (input.placeholder ||= `${defaults[input.name]?.default ?? ""}`)),
    );
    swap(outcome);
  };
  const choices = Object.entries(KINDS).map(([value, { question }]) =>
    h(
      "label",
      {},
      h("input", {
        type: "radio",
        name: "kind",
        checked: value === kind,
        onchange: () => choose(value),
      }),
      h("b", {}, words(value)),
      h("small", {}, question),
    ),
  );
  choose(kind);

  const form = h(
    "form",
    { class: "stack" },
    h("div", { class: "choices" }, choices),
    fields,
    outcome,
  );

  const submit = async () => {
    const entered = new FormData(form);
    const settings = KINDS[kind].options.flatMap(([name, , , isList]) => {
      const text = `${entered.get(name)}`.trim();
      return text ? [[name, typed(text, isList)]] : [];
    });
    // A job that is itself a fold or a resample stands for its settings on all the rows.
    const split = { ...spec.split, fold: null, fraction: null, bootstrap: null };
    const body = { kind, ...Object.fromEntries(settings), job: { ...spec, name: null, split } };
    start.ariaBusy = "true";
    const { id } = await post("/studies", body).finally(() => (start.ariaBusy = null));
    go(link(`/studies/${id}`));
    return null;
  };
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    if (!start.ariaBusy) load(submit, "Checking…", outcome);
  });
  return card("Study this job", null, form);
}
