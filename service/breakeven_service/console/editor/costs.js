// The costs: one ratio, or a table of every action against every outcome.

import { fill, h } from "../dom.js";
import { number } from "../format.js";
import { button, card } from "../widgets.js";
import { matrixEditor } from "./matrix.js";
import { slider } from "./slider.js";
import { costsOf, tableOf } from "./spelling.js";

const STARTING_RATIO = 10;

export function costsCard(draft, liveTable, version) {
  const isRatio = (costs) => Boolean(costs.ratio ?? costs.threshold);
  const currentTable = () => (draft.has("costs") ? tableOf(draft.value("costs"), liveTable.classes) : structuredClone(liveTable));
  const [content, modes] = [h("div.stack"), [button("One ratio", showRatio), button("Each outcome", showTable)]];

  function show(mode, ...parts) {
    modes.forEach((each, place) => (each.ariaPressed = String(place === mode)));
    fill(content, parts);
  }
  function showRatio() {
    const hasRatio = isRatio(draft.value("costs"));
    const control = slider({
      label: "Cost of a miss, in false alarms",
      unit: "×",
      ticks: [1, 10, 100, 1000],
      limit: 1e15,
      value: hasRatio ? currentTable().cells[0].at(-1) : STARTING_RATIO,
      describe: (ratio) => `Missing one event costs as much as ${number(ratio, 4)} false alarms.`,
      onchange: (ratio) => draft.set("costs", { ratio }),
    });
    show(0, control.element, !hasRatio && h("p.hint", "Moving this replaces the table with two actions, pass and flag."));
  }
  function showTable() {
    show(1, matrixEditor(currentTable(), version, (table) => draft.set("costs", costsOf(table))));
  }
  (isRatio(draft.value("costs")) ? showRatio : showTable)();
  return card("What mistakes cost", null, h("div.segments", { role: "group", "aria-label": "How to state costs" }, modes), content);
}
