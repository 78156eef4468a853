// Monotone features: asking for them, and what a version promises and pays for it.

import { h } from "./dom.js";
import { between, number, percent } from "./format.js";
import * as ui from "./widgets.js";

const PROMISES = new Map([
  ["1", "Higher never lowers the chance"],
  ["-1", "Higher never raises the chance"],
]);

/** A choice of direction for each column that may have one, and a function that gives the `setting`. */
export function monotoneFields(dataset) {
  const columns = dataset.columns.filter(({ type }) => type === "number" || type === "category");
  const selects = new Map(columns.map(({ name }) => [name, ui.select([["", "Any"], ...PROMISES])]));
  function setting() {
    const chosen = [...selects].filter(([, select]) => select.value);
    return chosen.length ? Object.fromEntries(chosen.map(([name, select]) => [name, Number(select.value)])) : null;
  }
  const element = ui.disclosure(
    "Monotone features",
    h("p.hint", "A direction holds for every record. Numbers can have one, and so can yes or no, with yes as higher."),
    [...selects].map(([name, select]) => ui.field(`Direction of ${name}`, select)),
  );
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
