// The card of the costs: one ratio, or a table of every action against every outcome.

import { fill, h } from "../dom.js";
import { number } from "../format.js";
import { button, card } from "../widgets.js";
import { costsFromTable, tableFromCosts } from "./cost-table.js";
import { matrixEditor } from "./matrix.js";
import { slider } from "./slider.js";

const STARTING_RATIO = 10;

/** A threshold is another way to state a ratio. */
const isRatio = (costs) => Boolean(costs.ratio ?? costs.threshold);

export function costsCard(draft, liveTable, version) {
  const content = h("div.stack");
  const ratioButton = button("One ratio", showRatio);
  const tableButton = button("Each outcome", showTable);

  function currentTable() {
    return draft.has("costs") ? tableFromCosts(draft.value("costs"), liveTable.classes) : structuredClone(liveTable);
  }
  function show(pressedButton, ...parts) {
    for (const modeButton of [ratioButton, tableButton]) modeButton.ariaPressed = String(modeButton === pressedButton);
    fill(content, parts);
  }
  function showRatio() {
    const hasRatio = isRatio(draft.value("costs"));
    const [costsOfPassing] = currentTable().cells;
    const control = slider({
      label: "Cost of a miss, in false alarms",
      unit: "×",
      ticks: [1, 10, 100, 1000],
      limit: 1e15,
      value: hasRatio ? costsOfPassing.at(-1) : STARTING_RATIO,
      describe: (ratio) => `Missing one event costs as much as ${number(ratio, 4)} false alarms.`,
      onchange: (ratio) => draft.set("costs", { ratio }),
    });
    const warning = !hasRatio && h("p.hint", "Moving this replaces the table with two actions, pass and flag.");
    show(ratioButton, control, warning);
  }
  function showTable() {
    const editor = matrixEditor(currentTable(), version, (table) => draft.set("costs", costsFromTable(table)));
    show(tableButton, editor);
  }

  if (isRatio(draft.value("costs"))) showRatio();
  else showTable();
  const modes = h("div.segments", { role: "group", "aria-label": "How to state costs" }, ratioButton, tableButton);
  return card("What mistakes cost", null, modes, content);
}
