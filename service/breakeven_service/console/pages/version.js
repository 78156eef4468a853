// How good a version is, and what it leans on.

import { call, get } from "../api.js";
import { chart, shareAxis, zeroToOne } from "../chart.js";
import { derivedCard } from "../derived.js";
import { h } from "../dom.js";
import { between, byline, className, count, number, oneIn, percent, plural } from "../format.js";
import { historyCard, historyOffer, historySuggestion } from "../history.js";
import { monotoneCard } from "../monotone.js";
import { reportCard, rulesCard } from "../rare/version.js";
import { validationCard } from "../validation.js";
import * as ui from "../widgets.js";
import { newPolicyForm } from "./policies.js";

const MAX_FEATURES_SHOWN = 15;
const MODEL = { label: "This model", colour: "accent" };
const CHANCE = { label: "Guessing", colour: "neutral", dash: true };

export async function versionPage(name, versionNumber) {
  const path = `models/${name}/versions/${versionNumber}`;
  const [version, evaluation, rules] = await Promise.all([
    get(path),
    call("POST", `${path}/evaluation`),
    get(`${path}/rules`),
  ]);
  const features = h("div", h("p.hint", "Measuring…"));
  ui.attempt(features, async () => featureBars(await get(`${path}/features`)));
  const about = `Catches “${className(version.positive, version)}”. Made ${byline(version)}.`;
  const badges = [`version ${version.version}`];
  if (version.strategy !== "natural") badges.push(version.strategy);
  if (version.holds_training_rows) badges.push("holds training rows");
  if (version.history) badges.push("history");
  const suggestion = historySuggestion(version);
  const warnings = version.warnings.filter((_, index) => !suggestion || version.warning_details[index] !== suggestion);
  const leftOut = Object.entries(version.left_out);
  return [
    ui.heading([name, badges.map((text) => [" ", ui.badge(text)])], about),
    ui.warnings([...warnings, ...evaluation.warnings]),
    headlines(version, evaluation),
    suggestion && historyOffer(version, suggestion),
    historyCard(version),
    validationCard(version),
    monotoneCard(version),
    rulesCard(rules.items),
    h(
      "div.pair",
      ui.card(
        "The features that matter",
        "How far each moves a record’s score, on average. This shows no cause.",
        features,
      ),
      ui.card(
        "Put it to work",
        "A policy adds your costs, and turns this model’s scores into decisions.",
        ui.scopeNotice("write", "make a policy") ?? newPolicyForm(version),
      ),
      reliability(evaluation.curves.reliability),
      rankingCharts(evaluation),
    ),
    reportCard(path, version),
    derivedCard(version),
    leftOut.length > 0 && ui.card("Columns left out", null, ui.table(["Column", "Why"], leftOut)),
  ];
}

function headlines({ metrics, metric_intervals: intervals, rows, settings }, evaluation) {
  const metric = (label, key, meaning) =>
    ui.stat(label, number(metrics[key]), [meaning, intervals[key] && ` Likely ${between(intervals[key], number)}.`]);
  return h(
    "div.stats",
    metric("Ranking (AUC)", "auc", "Guessing gets 0.5."),
    metric("Average precision", "average_precision", `Guessing gets ${number(evaluation.prior, 2)}.`),
    ui.stat(
      "Real-world rate",
      percent(evaluation.prior),
      `${oneIn(evaluation.prior)}, ${settings.prior ? "as stated" : "as in the data"}.`,
    ),
    ui.stat("Rows", count(rows), `Figures here are from ${plural(evaluation.rows, "held-out score")}.`),
  );
}

function featureBars({ features }) {
  const ranked = features.toSorted((one, other) => other.importance - one.importance);
  const total = ranked.reduce((sum, feature) => sum + feature.importance, 0) || 1;
  const rows = ranked.slice(0, MAX_FEATURES_SHOWN).map(({ name, importance }) => ({
    label: name,
    share: importance / (ranked[0].importance || 1),
    text: `${count((100 * importance) / total)}%`,
  }));
  const others = ranked.length - rows.length;
  return [ui.bars(rows), others > 0 && h("p.hint", `And ${plural(others, "other")}, which matter less.`)];
}

function chartCard({ title, about, x, y, series = [MODEL, CHANCE], columns, marks }) {
  const plot = chart({ label: `${title}. ${about}`, x, y, series });
  return ui.card(title, about, plot.set(columns, marks));
}

function reliability({ probability, observed, low, high }) {
  return chartCard({
    title: "Reliability",
    about: "When it says 10%, does it happen 10% of the time? The band should cover the dashed line.",
    x: shareAxis("Predicted chance", () => [0, 1.05 * probability.at(-1)]),
    y: shareAxis("How often it happened", () => [0, Math.min(1.05 * Math.max(...high, ...probability), 1)]),
    series: [
      { ...MODEL, points: true },
      { ...CHANCE, label: "Perfect" },
    ],
    columns: [probability, observed, probability],
    marks: { band: { x: probability, low, high, colour: "accent" } },
  });
}

function rankingCharts({ prior, curves: { precision_recall: precisionRecall, roc, lift } }) {
  const caught = shareAxis("Events caught", zeroToOne);
  return [
    chartCard({
      title: "Precision and recall",
      about: "The more events you catch, the more of your flags are false alarms.",
      x: caught,
      y: shareAxis("Flags that are right", zeroToOne),
      columns: [precisionRecall.recall, precisionRecall.precision, precisionRecall.recall.map(() => prior)],
    }),
    chartCard({
      title: "ROC curve",
      about: "Events caught against ordinary records flagged. Nearer the top left is better.",
      x: shareAxis("Ordinary records flagged", zeroToOne),
      y: caught,
      columns: [roc.false_positive_rate, roc.recall, roc.false_positive_rate],
    }),
    chartCard({
      title: "Lift",
      about: "How many times more events you find among the top scores than by picking at random.",
      x: shareAxis("Records flagged, highest scores first", zeroToOne),
      y: { label: "Lift", format: (value) => `${number(value)}×` },
      columns: [lift.flagged, lift.lift, lift.flagged.map(() => 1)],
    }),
  ];
}
