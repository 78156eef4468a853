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

  function reshape(row, added) {
    table.actions.splice(row, added ? 0 : 1, ...(added ? [added] : []));
    table.cells.splice(row, added ? 0 : 1, ...(added ? [[...table.cells.at(-1)]] : []));
    render();
    changed();
    element.querySelectorAll(".action input.name")[Math.min(row, table.actions.length - 1)].select();
  }
  function add() {
    let name = "review";
    for (let copy = 2; table.actions.includes(name); copy++) name = `review-${copy}`;
    reshape(table.actions.length - 1, name);
  }
  function render() {
    const remove = table.actions.length > 2 && reshape;
    const groups = table.actions.map((_, row) => actionGroup(table, row, version, { changed, remove }));
    return fill(element, groups, h("div", button("Add an action", add)), h("p.hint", HINT));
  }
  return render();
}

function actionGroup(table, row, version, { changed, remove }) {
  const name = h("input.name", { value: table.actions[row], "aria-label": `Name of action ${row + 1}` });
  const mentions = table.classes.map(() => h("strong", table.actions[row]));
  name.addEventListener("input", () => {
    const text = name.value.trim();
    const isFree = text && !table.actions.some((other, place) => other === text && place !== row);
    name.ariaInvalid = String(!isFree);
    if (!isFree) return;
    table.actions[row] = text;
    for (const mention of mentions) mention.textContent = text;
    changed();
  });
  name.addEventListener("blur", () => Object.assign(name, { value: table.actions[row], ariaInvalid: "false" }));
  const cells = table.classes.map((label, place) => {
    const input = h("input", { id: newId(), value: table.cells[row][place], spellcheck: "false", autocomplete: "off" });
    input.addEventListener("input", () => {
      const text = input.value.trim();
      table.cells[row][place] = NUMBER.test(text) ? Number(text) : text;
      changed();
    });
    const words = ["We ", mentions[place], ", and it was ", h("strong", className(label, version))];
    return h("div.cell", h("label", { for: input.id }, words), input);
  });
  const removal = remove && button("Remove", () => remove(row), { class: "quiet", "aria-label": `Remove action ${row + 1}` });
  return h("div.action", { style: { borderLeftColor: `var(--${seriesColour(row)})` } }, h("div.entry", name, removal), cells);
}
