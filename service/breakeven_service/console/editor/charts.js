// The editor's two charts.

import { chart, seriesColour } from "../chart.js";
import { className, perThousand, percent } from "../format.js";

const HEIGHT = 240;
// The cost chart's x axis ends at one of these few shares, so that it holds still during most of a drag.
const AXIS_ENDS = [0.01, 0.05, 0.2, 0.5];

/** The cost of every cut, with a dot for the live policy and one for the draft. */
export function costChart() {
  const plot = chart({
    label: "Cost per 1,000 records, by the share flagged",
    x: {
      label: "Records flagged, highest scores first",
      format: percent,
      range: (_low, _high, { axisEnd }) => [0, axisEnd],
    },
    y: { label: "Cost per 1,000 records", format: perThousand, range: costRange },
    series: [{ label: "Cost with one cut for all", colour: "accent" }],
    height: HEIGHT,
  });
  function show({ charts, current, proposed }, { isChanged }) {
    const live = { x: charts.current_flagged, y: current.cost_per_record, label: "Live", colour: "text" };
    const draft = {
      x: charts.proposed_flagged,
      y: proposed.cost_per_record,
      label: "Draft",
      colour: "accent",
      below: true,
    };
    const dots = isChanged ? [live, draft] : [live];
    const axisEnd = AXIS_ENDS.find((end) => end > 2.5 * Math.max(live.x, draft.x)) ?? 1;
    plot.set([charts.cost_by_cut.flagged, charts.cost_by_cut.cost_per_record], { dots, axisEnd });
  }
  return { element: plot.element, show };
}

/** Covers the curve and the dots, with room for their labels. It goes below zero only if they do. */
function costRange(low, high, { dots = [] }) {
  const values = [low, high, ...dots.map((dot) => dot.y)];
  const min = Math.min(...values);
  const max = Math.max(...values);
  const span = max - min || 1;
  const bottom = min < 0 ? min - 0.15 * span : Math.max(min - 0.3 * span, 0);
  return [bottom, max + 0.1 * span];
}

/** The histograms of each class's scores, with the cuts between them. */
export function scoreChart(version) {
  const event = className(version.positive, version);
  const plot = chart({
    label: "The scores of events and of other records, and the cut between them",
    x: { label: "Chance of the event", format: percent, log: true, range: scoreRange },
    y: { label: "Share of each group", format: percent, range: (_, high) => [0, 1.3 * high] },
    series: [
      { label: "Other records", colour: "neutral", area: true, steps: true },
      { label: event, colour: "event", area: true, steps: true },
    ],
    height: HEIGHT,
  });
  function show({ charts, policy }, { isChanged }) {
    const { edges, negative, positive } = charts.distribution;
    const marks = { lines: cutLines(charts, isChanged), shades: flaggedShades(policy, charts) };
    plot.set([edges, [...negative, 0], [...positive, 0]], marks); // there is one edge more than there are bins
  }
  return { element: plot.element, show };
}

function cutLines(charts, isChanged) {
  if (!isChanged) return charts.proposed_cuts.map((x) => ({ x, label: `Live ${percent(x)}`, colour: "text" }));
  return [
    ...charts.proposed_cuts.map((x) => ({ x, label: `Draft ${percent(x)}`, colour: "accent" })),
    ...charts.current_cuts.map((x) => ({ x, label: "Live", colour: "text", dash: true })),
  ];
}

/** Covers the scores and the cuts. */
function scoreRange(low, high, { lines = [] }) {
  if (low == null) return [0.001, 1];
  const bottom = Math.min(low, ...lines.map((line) => line.x / 1.3));
  const top = Math.max(high, ...lines.map((line) => line.x * 1.3));
  return [bottom, Math.min(top, 1)];
}

/** Shades the scores that are flagged. Where each record has a cut of its own, a bin is shaded by its flagged share. */
function flaggedShades({ bands, threshold, actions }, charts) {
  if (bands) {
    const flaggedBands = bands.filter((band) => band.action !== actions[0]);
    return flaggedBands.map(({ action, low, high }) => ({
      from: low,
      to: high,
      colour: seriesColour(actions.indexOf(action)),
      strength: 1,
    }));
  }
  const { edges, flagged } = charts.distribution;
  const colour = seriesColour(1);
  if (charts.proposed_cuts.length === 0) {
    return flagged.map((share, bin) => ({ from: edges[bin], to: edges[bin + 1], colour, strength: 1.5 * share }));
  }
  const flagsLowScores = flagged[0] > flagged.at(-1);
  if (flagsLowScores) return [{ from: 0, to: threshold, colour, strength: 1 }];
  return [{ from: threshold, to: 1, colour, strength: 1 }];
}
