// What the draft would do, beside the live policy. Every figure is the server's.

import { legendOf, seriesColour } from "../chart.js";
import { fill, h } from "../dom.js";
import { between, perThousand, percent, sentence } from "../format.js";
import { card, numeric, problem, stat, table, warnings } from "../widgets.js";
import { costChart, scoreChart } from "./charts.js";
import { limitsTable } from "./limits.js";

export function resultsPanel(policy, version) {
  const failure = h("div.output");
  const stats = h("div.stats");
  const comparison = h("div.stack");
  const notes = h("div.output");
  const cost = costChart();
  const scores = scoreChart(version);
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
    element: h("div.stack", failure, figures, notes),
    show(preview, view) {
      fill(failure);
      figures.hidden = false;
      figures.classList.remove("stale");
      fill(stats, headlines(preview, view));
      fill(comparison, sideBySide(policy, preview, view));
      fill(notes, warnings(preview.warnings));
      cost.show(preview, view);
      scores.show(preview, view);
    },
    fail(error) {
      fill(failure, problem(error));
      fill(notes);
      figures.classList.add("stale");
    },
  };
}

function headlines(preview, { isChanged, unit }) {
  const { proposed, charts } = preview;
  return [
    stat("Saved per 1,000 records", perThousand(proposed.saved_per_record, unit), savingsInWords(preview), "accent"),
    isChanged
      ? againstLive(preview, unit)
      : stat("Against the live policy", "No change", "Move a slider to try a draft."),
    stat("Events caught", percent(proposed.recall), `By flagging ${percent(charts.proposed_flagged)} of records.`),
  ];
}

function savingsInWords({ proposed: { savings, best_constant_action: action }, policy }) {
  const baseline = `“${action}” for everyone${policy.constraint_results.length ? ", given the limits" : ""}.`;
  if (savings == null) return `Against ${baseline}`;
  return `${percent(Math.abs(savings), 2)} ${savings < 0 ? "more" : "less"} than ${baseline}`;
}

function againstLive({ cost_change_per_record: change, changed_share: changedShare, intervals }, unit) {
  if (!changedShare) return stat("Against the live policy", "The same", "No decision changes.");
  const [low, high] = intervals.cost_change_per_record;
  const isClear = low > 0 || high < 0;
  const tone = change > 0 ? "bad" : "good";
  return stat(
    "Against the live policy",
    `${perThousand(Math.abs(change), unit)} ${change > 0 ? "dearer" : "cheaper"}`,
    `Per 1,000${isClear ? "" : ", within the noise"}. ${percent(changedShare, 2)} of decisions change.`,
    isClear ? tone : "plain",
  );
}

function sideBySide(policy, preview, { isChanged, unit }) {
  const { actions, summary } = preview.policy;
  const sides = [{ title: "Live", performance: preview.current }];
  if (isChanged) sides.push({ title: "Draft", performance: preview.proposed });

  /** The interval is that of the last side. */
  function row(label, format, valueOf, interval) {
    return [
      label,
      ...sides.map((side) => format(valueOf(side.performance))),
      h("span.hint", between(interval, format)),
    ];
  }
  function actionRow(action) {
    const rateOf = (performance) => performance.action_rates[action];
    return row(`Records we ${action}`, percent, rateOf, preview.proposed.action_rate_intervals[action]);
  }
  function measureRow(label, key, format) {
    return row(label, format, (performance) => performance[key], preview.proposed.intervals[key]);
  }
  const rows = [
    ...actions.map(actionRow),
    measureRow("Events caught (recall)", "recall", percent),
    measureRow("Flags that are right (precision)", "precision", percent),
    measureRow("Cost per 1,000 records", "cost_per_record", (value) => perThousand(value, unit)),
  ];
  const method = isChanged ? "Both are costed under the draft’s costs and rate. " : "";
  return [
    h("h2", isChanged ? "The draft beside the live policy" : "The live policy"),
    h("p", { role: "status" }, `${sentence(isChanged ? summary : policy.summary)}.`),
    h(
      "div.mixes",
      sides.map((side) => [h("span", side.title), actionMix(actions, side.performance.action_rates)]),
    ),
    legendOf(actions.map((label, index) => ({ label, colour: seriesColour(index) }))),
    table(["", ...sides.map((side) => numeric(side.title)), numeric("Likely range")], rows),
    limitsTable(preview.policy.constraint_results, unit),
    h("p.hint", `${method}${preview.selection.summary} Ranges are 95% intervals.`),
  ];
}

/** One bar, divided by the share of each action. */
function actionMix(actions, rates) {
  const part = (action, index) =>
    h("div", { style: { width: `${100 * rates[action]}%`, background: `var(--${seriesColour(index)})` } });
  return h("div.mix", { "aria-hidden": "true" }, actions.map(part));
}
