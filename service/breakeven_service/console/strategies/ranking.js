// A comparison's result, and training from it.

import { get, list, session } from "../api.js";
import { h } from "../dom.js";
import { byline, className, number, percent, plural } from "../format.js";
import { deleteJobButton, submitJob } from "../jobs.js";
import { jobPage } from "../pages/job.js";
import * as ui from "../widgets.js";

/** With so many decimal places, and never as "-0.0". */
const fixed = (value, decimals) => value.toFixed(decimals).replace(/^-(?=[0.]*$)/, "");
const fixedPercent = (share) => `${fixed(100 * share, 1)}%`;

export async function rankingPage(id) {
  const [job, strategies] = await Promise.all([get(`comparisons/${id}`), list("strategies")]);
  if (!job.result) return jobPage(id);
  const { request, result } = job;
  const event = className(result.positive, { settings: request });
  const about = `Catching “${event}” at a rate of ${percent(result.prior)}, on ${plural(result.rows, "held-out row")}. Started ${byline(job)}.`;
  const again =
    session.can("write") && h("a.button", { href: `#/datasets/${request.dataset}/compare` }, "Compare again");
  const summaries = new Map(strategies.map(({ name, summary }) => [name, summary]));
  return [
    ui.heading(["Strategies on ", ui.link(`datasets/${request.dataset}`, request.dataset)], about, again),
    ui.warnings(result.warnings),
    h(
      "div.pair",
      ui.card("The verdict", null, h("p.verdict", result.summary), statedCosts(request)),
      ui.card("Train one", null, ui.scopeNotice("write", "train") ?? trainingForm(job)),
    ),
    rankingCard(result, summaries),
    unrankedCard(result.unranked),
    deleteJobButton(id),
  ];
}

function statedCosts({ costs, constraints }) {
  const asCode = (value) => h("code", JSON.stringify(value, null, 1));
  return h("p.hint", "Costs: ", asCode(costs), constraints && [" Constraints: ", asCode(constraints)]);
}

function trainingForm({ id, request, result }) {
  const strategy = ui.select(result.ranking.map((entry, index) => [entry.strategy, `${index + 1}. ${entry.strategy}`]));
  const model = ui.nameInput(request.dataset);
  const train = () => submitJob(`comparisons/${id}/train`, { model: model.value, strategy: strategy.value });
  return ui.form("Train", train, h("div.fields", ui.field("Strategy", strategy), ui.field("Model name", model)));
}

function verdictBadge(entry, winner) {
  if (entry.strategy === winner) return ui.badge("winner", "good");
  return entry.within_noise ? ui.badge("within noise", "accent") : ui.badge("worse");
}

/** The table of savings. Where no constant action costs anything there are none, and it shows costs. */
function rankingCard({ ranking, winner }, summaries) {
  const hasSavings = ranking[0].savings !== null;
  const format = hasSavings ? fixedPercent : number;
  const rows = ranking.map((entry) => {
    const gap = entry.gap ?? entry.extra_cost_per_record;
    const holdsRows = entry.holds_training_rows && [" ", ui.badge("holds rows", "warn")];
    return [
      [h("strong", entry.strategy), holdsRows, h("div.hint", summaries.get(entry.strategy))],
      format(hasSavings ? entry.savings : entry.cost_per_record),
      hasSavings && savingsInterval(entry, ranking),
      entry.strategy !== winner && `${format(gap.value)} ± ${format(gap.high - gap.value)}`,
      verdictBadge(entry, winner),
      format(hasSavings ? entry.uncorrected_savings : entry.uncorrected_cost_per_record),
      fixed(entry.auc, 3),
      `${fixed(entry.fit_seconds, 1)} s`,
      `${fixed(entry.score_microseconds, 2)} µs`,
    ];
  });
  const measure = hasSavings ? [ui.numeric("Savings"), "95% interval"] : [ui.numeric("Cost per record"), ""];
  const about = [
    hasSavings && "Savings are against treating every record alike. ",
    "Gaps are measured on the same rows, so they can be surer than either figure. “Uncorrected” is the raw score cut at 0.5, as tutorials do. ",
    "A model that “holds rows” keeps encoded training rows, and so does its export.",
  ];
  const headings = [
    "Strategy",
    ...measure,
    ui.numeric("Behind by"),
    "",
    ui.numeric("Uncorrected"),
    ui.numeric("AUC"),
    ui.numeric("Fit"),
    ui.numeric("Per record"),
  ];
  return ui.card("Ranking", about, h("div.ranking", ui.table(headings, rows)));
}

/** Draws an entry's interval on a scale that the whole ranking shares, and that has a mark at no savings. */
function savingsInterval({ savings, low, high, within_noise: isWithinNoise }, ranking) {
  const scaleStart = Math.min(0, ...ranking.map((entry) => entry.low));
  const scaleEnd = Math.max(0.01, ...ranking.map((entry) => entry.high));
  const lengthOf = (difference) => `${(100 * difference) / (scaleEnd - scaleStart)}%`;
  const title = `${fixedPercent(low)} to ${fixedPercent(high)}`;
  return h(
    `div.interval.${isWithinNoise ? "accent" : "neutral"}`,
    { role: "img", title, "aria-label": title },
    h("i.zero", { style: { left: lengthOf(0 - scaleStart) } }),
    h("i.range", { style: { left: lengthOf(low - scaleStart), width: lengthOf(high - low) } }),
    h("i.point", { style: { left: lengthOf(savings - scaleStart) } }),
  );
}

/** The strategies that failed or ran out of time, grouped by the reason. */
function unrankedCard(entries) {
  const byReason = Map.groupBy(entries, (entry) => entry.detail);
  const rows = [...byReason].map(([reason, group]) => [group.map((entry) => entry.strategy).join(", "), reason]);
  return rows.length > 0 && ui.card("Not ranked", null, ui.table(["Strategy", "Why"], rows));
}
