// The editor's two charts.

import { chart, seriesColour } from "../chart.js";
import { className, perThousand, percent } from "../format.js";

const share = (value) => percent(value);
const HEIGHT = 240;

export function costChart() {
  const plot = chart({
    label: "Cost per 1,000 records, by the share flagged",
    x: { label: "Records flagged, highest scores first", show: share, range: (_low, _high, { reach }) => [0, reach] },
    y: { label: "Cost per 1,000 records", show: perThousand, range: costRange },
    series: [{ label: "Cost with one cut for all", colour: "accent" }],
    height: HEIGHT,
  });
  function show({ charts, current, proposed }, { isChanged }) {
    const live = { x: charts.current_flagged, y: current.cost_per_record, label: "Live", colour: "text" };
    const draft = { x: charts.proposed_flagged, y: proposed.cost_per_record, label: "Draft", colour: "accent", below: true };
    const dots = isChanged ? [live, draft] : [live];
    // Few fixed widths, so that the axis holds still during most of a drag.
    const reach = [0.01, 0.05, 0.2, 0.5].find((each) => each > 2.5 * Math.max(live.x, draft.x)) ?? 1;
    plot.set([charts.cost_by_cut.flagged, charts.cost_by_cut.cost_per_record], { dots, reach });
  }
  return { element: plot.element, show };
}

function costRange(low, high, { dots = [] }) {
  const values = [low, high, ...dots.map((dot) => dot.y)];
  const [least, most] = [Math.min(...values), Math.max(...values)];
  const room = most - least || 1;
  return [least < 0 ? least - 0.15 * room : Math.max(least - 0.3 * room, 0), most + 0.1 * room];
}

export function scoreChart(version) {
  const event = className(version.positive, version);
  const plot = chart({
    label: "The scores of events and of other records, and the cut between them",
    x: { label: "Chance of the event", show: share, log: true, range: scoreRange },
    y: { label: "Share of each group", show: share, range: (_, high) => [0, 1.3 * high] },
    series: [
      { label: "Other records", colour: "neutral", area: true, steps: true },
      { label: event, colour: "event", area: true, steps: true },
    ],
    height: HEIGHT,
  });
  function show({ charts, policy }, { isChanged }) {
    const { edges, negative, positive } = charts.distribution;
    const cuts = charts.proposed_cuts.map((x) => ({ x, label: `${isChanged ? "Draft" : "Live"} ${percent(x)}`, colour: isChanged ? "accent" : "text" }));
    const live = isChanged ? charts.current_cuts.map((x) => ({ x, label: "Live", colour: "text", dash: true })) : [];
    plot.set([edges, [...negative, 0], [...positive, 0]], { lines: [...cuts, ...live], shades: shadesOf(policy, charts) });
  }
  return { element: plot.element, show };
}

function scoreRange(low, high, { lines = [] }) {
  if (low == null) return [0.001, 1];
  const cuts = lines.map((line) => line.x);
  return [Math.min(low, ...cuts.map((x) => x / 1.3)), Math.min(Math.max(high, ...cuts.map((x) => x * 1.3)), 1)];
}

/** Where each record has a cut of its own, a bin is shaded by the share of it that is flagged. */
function shadesOf({ bands, threshold, actions }, { distribution: { edges, flagged }, proposed_cuts: cuts }) {
  if (bands) {
    const shade = ({ action, low, high }) => ({ from: low, to: high, colour: seriesColour(actions.indexOf(action)), strength: 1 });
    return bands.filter((band) => band.action !== actions[0]).map(shade);
  }
  const colour = seriesColour(1);
  if (cuts.length) return [{ ...(flagged[0] > flagged.at(-1) ? { from: 0, to: threshold } : { from: threshold, to: 1 }), colour, strength: 1 }];
  return flagged.map((part, bin) => ({ from: edges[bin], to: edges[bin + 1], colour, strength: 1.5 * part }));
}
