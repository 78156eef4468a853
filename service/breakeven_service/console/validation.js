// Validation: saying how rows are tied together, and showing how a version was tested.

import { h } from "./dom.js";
import * as ui from "./widgets.js";

const FIND = ["", "Find it for me"];
const SCHEMES = {
  time: "Tested on later rows",
  group: "Tested on unseen entities",
  random: "Tested on random rows",
};

const DELAY_HINT =
  "Younger rows are left out, since their labels may yet change. Without this, history uses no past outcomes.";

/**
 * The `fields` for a dataset with these `columns`, as [value, text] pairs, and a function that gives their `settings`.
 * `delayField` is one of the fields.
 */
export function validationFields(columns, initial = {}) {
  const group = ui.select([FIND, ...columns]);
  const time = ui.select([FIND, ...columns]);
  const validation = ui.select([
    ["auto", "As the model will be used"],
    ["random", "At random: the rows are independent"],
  ]);
  const delay = h("input", { type: "number", min: 0, max: 36500, step: "any" });
  const asOf = h("input", { type: "date" });
  group.value = initial.group ?? "";
  time.value = initial.time ?? "";
  validation.value = initial.validation ?? "auto";
  delay.value = initial.outcome_delay_days ?? "";
  const settings = () => ({
    group: group.value || null,
    time: time.value || null,
    validation: validation.value,
    outcome_delay_days: delay.value ? Number(delay.value) : null,
    labels_as_of: asOf.value || null,
  });
  const delayField = ui.field("Days until an outcome is known", delay, DELAY_HINT);
  const fields = [
    ui.field("Hold rows out", validation),
    ui.field("Rows belong together by", group, "Such as a customer. With no time, the model is tested on new ones."),
    ui.field("Rows are in time order by", time, "The model is tested on later rows than it learned from."),
    delayField,
    ui.field("Labels were extracted on", asOf, "Only if that was before the upload."),
  ];
  return { fields, delayField, settings };
}

export const validationCard = ({ validation }) => ui.card(SCHEMES[validation.scheme], null, h("p", validation.reason));
