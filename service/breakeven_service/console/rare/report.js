// The rare-case report: the kinds of event, and which of them a version misses.

import { chart, shareAxis, zeroToOne } from "../chart.js";
import { h } from "../dom.js";
import { between, count, number, percent, plural } from "../format.js";
import { resultPage } from "../jobs.js";
import * as ui from "../widgets.js";
import { ruleText } from "./rule-text.js";

const DIAGNOSES = {
  too_few_positives: { title: "Too few events", tone: "warn" },
  no_signal: { title: "No signal", tone: "warn" },
  small_share: { title: "Only a small share", tone: "info" },
  neither: { title: "Enough events", tone: "info" },
};
const SUSPECTS_SHOWN = 5;
const wholePercent = (share) => percent(share == null ? null : Math.round(100 * share) / 100);

export const reportPage = resultPage("rare-cases", (report, { model, version, settings }) => {
  const { title, tone } = DIAGNOSES[report.rarity.trouble];
  const rows = settings.dataset
    ? `${plural(report.rows, "row")} of ${settings.dataset}`
    : plural(report.rows, "held-out row");
  const about = [
    ui.link(`models/${model}/${version}`, `${model}, version ${version}`),
    `, on ${rows}. It ${report.flagging}.`,
  ];
  return [
    ui.heading("Rare cases", about),
    ui.warnings(report.warnings),
    ui.notice(tone, h("strong", `${title}. `), report.rarity.summary),
    headlines(report),
    report.cases.length
      ? casesCard(report)
      : ui.empty(
          "No case stands out",
          "No subgroup has more events than chance would give it, on rows that did not suggest it.",
        ),
    h("div.pair.top-aligned", concentrationCard(report), noiseCard(report.label_noise)),
  ];
});

function headlines({ all_positives: allEvents, other_positives: others, cases, flag_rate: flagged, ...report }) {
  const likely = between(report.error_concentration_interval, (value) => value.toFixed(2));
  return h(
    "div.stats",
    ui.stat(
      "Events caught",
      percent(allEvents.model_recall),
      `Of ${count(allEvents.positives)}, by flagging ${percent(flagged, 2)} of rows.`,
    ),
    ui.stat(
      "Cases",
      count(cases.length),
      `They hold ${wholePercent(1 - others.positives / allEvents.positives)} of the events.`,
    ),
    ui.stat(
      "Error concentration",
      report.error_concentration.toFixed(2),
      `At 0, size makes no difference. Likely ${likely}.`,
    ),
  );
}

function casesCard({ cases, other_positives: others, all_positives: allEvents }) {
  const withRange = (content, range) => [content, range && h("div.hint", between(range, wholePercent))];
  function caught({ model_recall: recall, model_recall_interval: range }) {
    const tone = range?.[1] < allEvents.model_recall ? "bad" : "accent";
    const bar = h("div.track", h(`div.bar.${tone}`, { style: { width: `${100 * recall}%` } }));
    return withRange(h(`div.caught.${tone}`, bar, wholePercent(recall)), range);
  }
  const rows = cases.map((rareCase) => [
    [ruleText(rareCase.rule), traits(rareCase.features)],
    count(rareCase.rows),
    count(rareCase.positives),
    withRange(wholePercent(rareCase.precision), rareCase.precision_interval),
    caught(rareCase),
  ]);
  if (others.positives) rows.push([h("span.hint", "In no case"), "", count(others.positives), "", caught(others)]);
  const about =
    "Precision is from rows that played no part in choosing the rule. Red is clearly below the model’s usual. Cases may overlap.";
  return ui.card(
    "The cases",
    about,
    ui.table(["Case", ui.numeric("Rows"), ui.numeric("Events"), ui.numeric("Precision"), ui.numeric("Caught")], rows),
  );
}

function traits(features) {
  if (features.length === 0) return null;
  const lines = features.map(
    ({ condition, share, share_elsewhere: elsewhere }) =>
      `${condition}: ${wholePercent(share)} of its events, ${percent(elsewhere, 2)} of other rows`,
  );
  return h("details.traits", h("summary", "What sets it apart"), ui.bulletList(lines));
}

function concentrationCard({ disjuncts, all_positives: { missed, positives } }) {
  const about = "From the smallest cases to the largest. Above the dashed line, misses gather in small ones.";
  const title = "Where the misses gather";
  if (disjuncts.length < 2 || !missed || missed === positives) {
    const reason = h("p", "This needs cases of different sizes, with some events caught and some missed.");
    return ui.card(title, null, reason);
  }
  const x = [0, ...disjuncts.map((disjunct) => disjunct.share_of_caught)];
  const y = [0, ...disjuncts.map((disjunct) => disjunct.share_of_missed)];
  const series = [
    { label: "This model", colour: "accent", points: true },
    { label: "Evenly spread", colour: "neutral", dash: true },
  ];
  const plot = chart({
    label: `${title}. ${about}`,
    x: shareAxis("Share of the events caught", zeroToOne),
    y: shareAxis("Share of the misses", zeroToOne),
    series,
  });
  return ui.card(title, about, plot.set([x, y, x]));
}

function noiseCard({ positives, negatives, rows }) {
  const title = "Labels to check";
  if (!rows.length) return ui.card(title, null, h("p", "No label is at odds with a model that is usually sure."));
  const about = `${plural(positives, "event")} and ${plural(negatives, "other row")} look like the other class. Rows count from 0.`;
  const sides = [
    rows.filter((suspect) => suspect.probability < 0.5),
    rows.filter((suspect) => suspect.probability >= 0.5),
  ];
  const table = (suspects) =>
    ui.table(
      [ui.numeric("Row"), "Label", ui.numeric("Chance of the event")],
      suspects.map((suspect) => [String(suspect.row), suspect.label, percent(suspect.probability, 2)]),
    );
  const rest = sides.flatMap((side) => side.slice(SUSPECTS_SHOWN));
  const first = table(sides.flatMap((side) => side.slice(0, SUSPECTS_SHOWN)));
  return ui.card(title, about, first, rest.length > 0 && ui.disclosure(`${number(rest.length)} more`, table(rest)));
}
