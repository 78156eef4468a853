// What the draft would do, beside the live policy. Every figure is the server's.

import { legendOf, seriesColour } from "../chart.js";
import { fill, h } from "../dom.js";
import { between, count, perThousand, percent, sentence } from "../format.js";
import { card, problem, stat, table, warnings } from "../widgets.js";
import { costChart, scoreChart } from "./charts.js";

export function resultsPanel(policy, version) {
  const [trouble, stats, comparison, notes] = [h("div.output"), h("div.stats"), h("div.stack"), h("div.output")];
  const [cost, scores] = [costChart(), scoreChart(version)];
  const figures = h(
    "div.stack.figures",
    { hidden: true },
    stats,
    h(
      "div.pair",
      card("Cost at every cut", "Too few flags miss events; too many raise false alarms.", cost.element),
      card("Where the cut falls", "Records in the shaded part are flagged.", scores.element),
    ),
    card(null, null, comparison),
  );
  return {
    element: h("div.stack", trouble, figures, notes),
    show(preview, view) {
      fill(trouble);
      figures.hidden = false;
      figures.classList.remove("stale");
      fill(stats, headlines(preview, view));
      fill(comparison, sideBySide(policy, preview, view));
      fill(notes, warnings(preview.warnings));
      cost.show(preview, view);
      scores.show(preview, view);
    },
    fail(error) {
      fill(trouble, problem(error));
      fill(notes);
      figures.classList.add("stale");
    },
  };
}

function headlines({ proposed, charts, ...preview }, { isChanged, unit }) {
  const share = proposed.savings == null ? "Against" : `${percent(Math.abs(proposed.savings), 2)} ${proposed.savings < 0 ? "more" : "less"} than`;
  const saved = `${share} “${proposed.best_constant_action}” for everyone.`;
  return [
    stat("Saved per 1,000 records", perThousand(proposed.saved_per_record, unit), saved, "accent"),
    isChanged ? againstLive(preview, unit) : stat("Against the live policy", "No change", "Move a slider to try a draft."),
    stat("Events caught", percent(proposed.recall), `By flagging ${percent(charts.proposed_flagged)} of records.`),
  ];
}

function againstLive({ cost_change_per_record: change, changed_share: changed, intervals }, unit) {
  if (!changed) return stat("Against the live policy", "The same", "No decision changes.");
  const [low, high] = intervals.cost_change_per_record;
  const isClear = low > 0 || high < 0;
  return stat(
    "Against the live policy",
    `${perThousand(Math.abs(change), unit)} ${change > 0 ? "dearer" : "cheaper"}`,
    `Per 1,000${isClear ? "" : ", within the noise"}. ${percent(changed, 2)} of decisions change.`,
    isClear ? (change > 0 ? "bad" : "good") : "plain",
  );
}

function sideBySide(policy, preview, { isChanged, unit }) {
  const { actions, summary } = preview.policy;
  const sides = [["Live", preview.current], ...(isChanged ? [["Draft", preview.proposed]] : [])];
  const cost = (value) => perThousand(value, unit);
  const row = (label, show, value, interval) => [
    label,
    ...sides.map(([, side]) => show(value(side))),
    h("span.hint", between(interval, show)),
  ];
  const measure = (label, key, show) => row(label, show, (side) => side[key], preview.proposed.intervals[key]);
  const rows = [
    ...actions.map((name) => row(`Records we ${name}`, percent, (side) => side.action_rates[name], preview.proposed.action_rate_intervals[name])),
    measure("Events caught (recall)", "recall", percent),
    measure("Flags that are right (precision)", "precision", percent),
    measure("Cost per 1,000 records", "cost_per_record", cost),
  ];
  const basis = isChanged ? "Both are costed under the draft’s costs and rate" : "Weighted to the real-world rate";
  return [
    h("h2", isChanged ? "The draft beside the live policy" : "The live policy"),
    h("p", { role: "status" }, `${sentence(isChanged ? summary : policy.summary)}.`),
    h("div.mixes", sides.map(([name, side]) => [h("span", name), mix(actions, side.action_rates)])),
    legendOf(actions.map((label, place) => ({ label, colour: seriesColour(place) }))),
    table(["", ...sides.map(([name]) => `>${name}`), ">Likely range"], rows),
    h("p.hint", `${basis}, on ${count(preview.rows)} rows that the model had not seen. Ranges are 95% intervals.`),
  ];
}

function mix(actions, rates) {
  const part = (action, place) => h("div", { style: { width: `${100 * rates[action]}%`, background: `var(--${seriesColour(place)})` } });
  return h("div.mix", { "aria-hidden": "true" }, actions.map(part));
}
