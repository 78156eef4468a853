// What a policy has decided, beside what it planned.

import { call, get, session } from "../api.js";
import { chart, seriesColour, shareAxis } from "../chart.js";
import { fill, h } from "../dom.js";
import { between, count, number, perThousand, percent } from "../format.js";
import { go } from "../navigation.js";
import * as ui from "../widgets.js";

const PIXELS_PER_TICK = 90;
const PERIODS = {
  hour: { seconds: 3600, style: { weekday: "short", hour: "2-digit", minute: "2-digit" } },
  day: { seconds: 86_400, style: { day: "numeric", month: "short" } },
  week: { seconds: 604_800, style: { day: "numeric", month: "short" } },
};

export async function monitorTab(policy) {
  const choices = Object.keys(PERIODS).map((name) => [name, `The last 30 ${name}s`]);
  const period = ui.select(choices, "day");
  const output = h("div.stack");
  async function load() {
    const monitor = await get(`policies/${policy.name}/monitor`, { period: period.value });
    return report(policy, monitor, period.value);
  }
  period.addEventListener("change", () => ui.attempt(output, load));
  return [h("div.inline", ui.field("Period", period)), fill(output, await load())];
}

function report(policy, monitor, period) {
  const rows = monitor.periods;
  // That decisions are not stored is said on the card of costs.
  const isShown = (_, index) => monitor.warning_details[index].code !== "decisions_not_stored";
  const warnings = monitor.warnings.filter(isShown);
  if (!rows.length) {
    const next = ui.linkButton(`policies/${policy.name}/score`, "Score a file");
    const advice = "Rates and costs appear here once the policy decides.";
    return [ui.warnings(warnings), ui.empty("Nothing was scored in this period", advice, next)];
  }
  const times = rows.map((row) => Date.parse(row.start) / 1000);
  const timeline = { rows, times, x: timeAxis(times, PERIODS[period]) };
  return [
    ui.warnings([...warnings, ...(monitor.outcomes?.unidentified ?? [])]),
    headlines(policy, monitor, period),
    h("div.pair", rateCard(timeline), actionsCard(timeline), costCard(timeline, policy), revisionsCard(monitor)),
    monitor.outcomes && policy.keep_records && session.can("write") && datasetCard(policy),
  ];
}

function timeAxis(times, { seconds, style }) {
  const first = times[0];
  const last = times.at(-1);
  const periods = Math.round((last - first) / seconds) + 1;
  return {
    label: "Time (UTC)",
    format: (value) => new Date(1000 * value).toLocaleString("en-GB", { ...style, timeZone: "UTC" }),
    range: () => [first - seconds / 2, last + seconds / 2],
    ticks(_low, _high, width) {
      const step = Math.ceil(periods / (width / PIXELS_PER_TICK));
      return Array.from({ length: Math.ceil(periods / step) }, (_, index) => first + index * step * seconds);
    },
  };
}

function headlines({ cost_unit: unit }, { volume, outcomes, periods }, period) {
  const { estimated_prior: rate, prior, expected_cost: latestCost } = periods.at(-1);
  const likely = rate && `Likely ${between([rate.low, rate.high], percent)}. The policy assumed ${percent(prior)}.`;
  const rateStat =
    outcomes?.realised_prior == null
      ? ui.stat(`Real-world rate, latest ${period}`, percent(rate?.estimate), likely)
      : ui.stat("Real-world rate", percent(outcomes.realised_prior), `By outcomes. The policy assumes ${percent(prior)}.`);
  const known = outcomes ? `${percent(outcomes.share_with_outcome)} of decisions have an outcome.` : "No outcomes yet.";
  const interval = outcomes?.realised_cost_interval;
  const likelyCost = interval ? `Likely ${between(interval, (cost) => perThousand(cost, unit))} in the long run. ` : "";
  return h(
    "div.stats",
    ui.stat("Records scored", count(volume), "In this period."),
    rateStat,
    ui.stat(
      "Expected cost per 1,000",
      perThousand(outcomes?.expected_cost ?? latestCost, unit),
      outcomes ? "Of decisions old enough to judge." : `In the latest ${period}.`,
    ),
    ui.stat("Realised cost per 1,000", perThousand(outcomes?.realised_cost, unit), likelyCost + known),
  );
}

function rateCard({ rows, times, x }) {
  const column = (key) => rows.map((row) => row.estimated_prior?.[key] ?? null);
  const series = [
    { label: "Estimated", colour: "accent", points: true },
    { label: "Assumed by the policy", colour: "neutral", dash: true, points: true },
  ];
  const columns = [times, column("estimate"), rows.map((row) => row.prior)];
  const label = "The real-world rate over time";
  const realised = rows.map((row) => row.outcomes?.realised_prior ?? null);
  // The estimate's band is often far wider than anything that outcomes show, and would flatten them.
  if (realised.some((rate) => rate !== null)) {
    series.push({ label: "By outcomes", colour: seriesColour(2), points: true });
    const plot = chart({ label, x, y: shareAxis("Real-world rate"), series });
    const about = "By the outcomes, and as estimated from the scores alone. Also called the prior.";
    return ui.card("Real-world rate", about, plot.set([...columns, realised]));
  }
  const band = { x: times, low: column("low"), high: column("high"), colour: "accent" };
  const y = shareAxis("Real-world rate", (_, top) => [0, Math.min(1.1 * Math.max(top, ...band.high), 1)]);
  const plot = chart({ label, x, y, series });
  const about = "Estimated from the scores alone, with its 95% band. Also called the prior.";
  const warnings = ui.warnings(rows.at(-1).estimated_prior?.warnings ?? []);
  return ui.card("Real-world rate", about, plot.set(columns, { band }), warnings);
}

function actionsCard({ rows, times, x }) {
  // The first action takes the rest, and would flatten the others.
  const actions = [...new Set(rows.flatMap((row) => Object.keys(row.action_rates).slice(1)))];
  const series = actions.flatMap((action, index) => [
    { label: action, colour: seriesColour(index + 1), points: true },
    { label: `${action}, as planned`, colour: seriesColour(index + 1), dash: true },
  ]);
  const columns = actions.flatMap((action) => [
    rows.map((row) => row.action_rates[action] ?? null),
    rows.map((row) => row.planned_action_rates?.[action] ?? null),
  ]);
  const plot = chart({ label: "Action rates over time", x, y: shareAxis("Share of records"), series });
  return ui.card("Action rates", "How often the policy steps in, beside its plan.", plot.set([times, ...columns]));
}

function costCard({ rows, times, x }, policy) {
  const series = [
    { label: "Expected", colour: "neutral", dash: true, points: true },
    { label: "Realised", colour: "accent", points: true },
  ];
  const y = { label: `Cost per 1,000 records${policy.cost_unit ? ` (${policy.cost_unit})` : ""}`, format: perThousand };
  const expected = rows.map((row) => row.outcomes?.expected_cost ?? row.expected_cost);
  const realised = rows.map((row) => row.outcomes?.realised_cost ?? null);
  const about = policy.id_field
    ? "Realised cost appears once outcomes are reported."
    : "For realised cost, give the policy an id_field so that it stores decisions, then report their outcomes.";
  const plot = chart({ label: "Expected and realised cost over time", x, y, series });
  return ui.card("Expected against realised cost", about, plot.set([times, expected, realised]));
}

function datasetCard(policy) {
  const name = ui.nameInput(`${policy.name}-${new Date().toISOString().slice(0, 10)}`);
  async function make() {
    const dataset = await call("POST", `policies/${policy.name}/datasets`, { name: name.value });
    go(`datasets/${dataset.name}`, `To give this policy a new version, train under the model name ${policy.model}.`);
  }
  const about = "Makes a dataset of the kept records whose outcomes are old enough. The policy does not change.";
  return ui.card("Train again", about, ui.form("Make the dataset", make, ui.field("Dataset name", name)));
}

function revisionsCard({ revisions }) {
  const pairs = (values, format) => Object.entries(values).map(([name, value]) => h("div", `${name} ${format(value)}`));
  const rows = revisions
    .toReversed()
    .map((row) => [
      row.revision,
      count(row.volume),
      pairs(row.action_rates, percent),
      number(row.score_drift, 2),
      Object.keys(row.unseen_categories).length ? pairs(row.unseen_categories, count) : "none",
    ]);
  const about = "Drift is how far the scores are from the plan (the population stability index). Under 0.1 is little.";
  return ui.card(
    "By revision",
    about,
    ui.table(["Revision", ui.numeric("Records"), "Actions", ui.numeric("Drift"), "New categories"], rows),
  );
}
