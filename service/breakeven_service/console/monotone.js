// Monotone features: asking for them, and what a version promises and pays for it.

import { fill, h } from "./dom.js";
import { between, number, percent } from "./format.js";
import { newestSettings } from "./newest-settings.js";
import * as ui from "./widgets.js";

const PROMISES = new Map([
  ["1", "Higher never lowers the chance"],
  ["-1", "Higher never raises the chance"],
]);

/**
 * A choice of direction for each column that may have one, and a function that resolves to the `setting`.
 * Until it is changed, each choice is that of the newest version of the model which the input `model` names.
 */
export function monotoneFields(dataset, model) {
  const columns = dataset.columns.filter(({ type }) => type === "number" || type === "category");
  const changed = new Map();
  const fields = h("div.stack");
  const element = ui.disclosure(
    "Monotone features",
    h("p.hint", "A direction holds for every record. Numbers can have one, and so can yes or no, with yes as higher."),
    fields,
  );

  function showFields(directions) {
    const names = new Set([...columns.map(({ name }) => name), ...directions.keys()]);
    const fieldOf = (name) => {
      const select = ui.select([["", "Any"], ...PROMISES], String(directions.get(name) || ""));
      select.addEventListener("change", () => changed.set(name, Number(select.value)));
      return ui.field(`Direction of ${name}`, select);
    };
    fill(fields, [...names].map(fieldOf));
  }
  async function setting() {
    const name = model.value;
    const inherited = Object.entries((await newestSettings(name)).monotone ?? {});
    const directions = new Map([...inherited, ...changed]);
    if (name === model.value) showFields(directions);
    if (inherited.length > 0) element.open = true;
    const chosen = [...directions].filter(([, direction]) => direction);
    return chosen.length ? Object.fromEntries(chosen) : null;
  }
  const refresh = () => setting().catch((error) => fill(fields, ui.problem(error)));
  model.addEventListener("change", refresh);
  refresh();
  return { element, setting };
}

export function monotoneCard({ settings, monotone_cost: cost }) {
  if (!settings.monotone || !cost) return null;
  const rows = Object.entries(settings.monotone).map(([name, direction]) => [name, PROMISES.get(String(direction))]);
  const points = (share) => number(100 * share, 2);
  return ui.card(
    "Monotone features",
    "These hold for every record, other things being equal, and at any real-world rate.",
    ui.table(["Feature", "Promise"], rows),
    h(
      "p",
      `On held-out rows the model saves ${percent(cost.savings)}, and ${percent(cost.unconstrained_savings)} without ` +
        `these promises. They likely cost ${between(cost.savings_lost_interval, points)} points of savings.`,
    ),
    h("p.hint", "Savings here are a mean over five prices of a miss. Below 0, the promises help."),
  );
}
