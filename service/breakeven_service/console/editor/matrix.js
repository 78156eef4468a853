// The cost table, a sentence for each cell: "We approve, and it was fraud".

import { seriesColour } from "../chart.js";
import { fill, h, newId } from "../dom.js";
import { className } from "../format.js";
import { button } from "../widgets.js";

const NUMBER = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,2})?$/i;
const HINT = "A cost is a number, or a formula over a record’s columns, such as 0.1 * amount + 2. A gain is negative.";

/** Edits `table` in place, and calls `onchange` with it. */
export function matrixEditor(table, version, onchange) {
  const element = h("div.stack");
  const changed = () => onchange(table);

  /** The new action goes before the last one, and starts with its costs. */
  function addAction() {
    let name = "review";
    for (let copy = 2; table.actions.includes(name); copy++) name = `review-${copy}`;
    const row = table.actions.length - 1;
    table.actions.splice(row, 0, name);
    table.cells.splice(row, 0, [...table.cells[row]]);
    showChangeAt(row);
  }
  function removeAction(row) {
    table.actions.splice(row, 1);
    table.cells.splice(row, 1);
    showChangeAt(Math.min(row, table.actions.length - 1));
  }
  function showChangeAt(row) {
    render();
    changed();
    element.querySelectorAll(".action input.name")[row].select();
  }
  function render() {
    const remove = table.actions.length > 2 ? removeAction : null;
    const groups = table.actions.map((_, row) => actionGroup(table, row, version, { changed, remove }));
    return fill(element, groups, h("div", button("Add an action", addAction)), h("p.hint", HINT));
  }
  return render();
}

/** One action's name, and its cost for each class. */
function actionGroup(table, row, version, { changed, remove }) {
  const name = h("input.name", { value: table.actions[row], "aria-label": `Name of action ${row + 1}` });
  const mentions = table.classes.map(() => h("strong", table.actions[row]));
  name.addEventListener("input", () => {
    const text = name.value.trim();
    const isValid = text !== "" && !table.actions.some((other, otherRow) => other === text && otherRow !== row);
    name.ariaInvalid = String(!isValid);
    if (!isValid) return;
    table.actions[row] = text;
    for (const mention of mentions) mention.textContent = text;
    changed();
  });
  name.addEventListener("blur", () => {
    name.value = table.actions[row];
    name.ariaInvalid = "false";
  });
  const cells = table.classes.map((label, column) => {
    const input = h("input", {
      id: newId(),
      value: table.cells[row][column],
      spellcheck: "false",
      autocomplete: "off",
    });
    input.addEventListener("input", () => {
      const text = input.value.trim();
      table.cells[row][column] = NUMBER.test(text) ? Number(text) : text;
      changed();
    });
    const words = ["We ", mentions[column], ", and it was ", h("strong", className(label, version))];
    return h("div.cell", h("label", { for: input.id }, words), input);
  });
  const removeButton =
    remove && button("Remove", () => remove(row), { class: "quiet", "aria-label": `Remove action ${row + 1}` });
  const style = { borderLeftColor: `var(--${seriesColour(row)})` };
  return h("div.action", { style }, h("div.entry", name, removeButton), cells);
}
