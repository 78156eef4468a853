// Line charts, on uPlot. Colours are the names of CSS variables, so they follow the theme.

import { fill, h } from "./dom.js";
import { colour, drawMarks, drawShading } from "./marks.js";
import { currentVisit } from "./navigation.js";

const FONT = "12px system-ui, sans-serif";

/**
 * `x` and `y` are {label, show, log, range, ticks}; `series` are {label, colour, dash, area, steps, points}.
 * `set(columns, marks)` takes the x values and then each series'; marks.js describes `marks`.
 */
export function chart({ label, x, y, series, legend = series, height = 230 }) {
  const canvas = h("div.plot", { role: "img", "aria-label": label, style: { height: `${height}px` } });
  const readout = h("div.readout", { hidden: true });
  const state = { marks: {} };
  const plot = new uPlot(optionsOf({ x, y, series, height }, state, readout), [[], ...series.map(() => [])], canvas);
  const resized = new ResizeObserver(() => plot.setSize({ width: canvas.clientWidth || 300, height }));
  const signal = currentVisit();
  resized.observe(canvas);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => plot.redraw(false), { signal });
  signal.addEventListener("abort", () => (resized.disconnect(), plot.destroy()));
  const element = h("figure.chart", h("div.axis-title", y.label), canvas, readout, legendOf(legend));
  return {
    element,
    set(columns, marks = {}) {
      state.marks = marks;
      plot.setData(columns);
      return element;
    },
  };
}

export function legendOf(items) {
  const key = (item) => h(item.dash ? "i.dashed" : "i", { style: { color: `var(--${item.colour})` } });
  return h("figcaption.legend", items.map((item) => h("span", key(item), item.label)));
}

export const seriesColour = (place) => (place ? `series-${((place - 1) % 5) + 1}` : "neutral");

function optionsOf({ x, y, series, height }, state, readout) {
  const fromZero = (low, high) => [Math.min(low * 1.1, 0), high > 0 ? high * 1.1 : low < 0 ? 0 : 1];
  const ranged = (axis, otherwise) => (_, low, high) => (axis.range ?? otherwise)(low, high, state.marks);
  return {
    width: 300,
    height,
    padding: [14, 18, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false, y: false }, points: { show: false } },
    scales: {
      x: { time: false, distr: x.log ? 3 : 1, range: ranged(x, (low, high) => [low, high]) },
      y: { range: ranged(y, fromZero) },
    },
    axes: [{ ...axisOf(x), label: x.label, size: 28, space: 70 }, { ...axisOf(y), size: 54, space: 36 }],
    series: [{}, ...series.map(seriesOf)],
    hooks: {
      drawAxes: [(plot) => drawShading(plot, state.marks)],
      draw: [(plot) => drawMarks(plot, state.marks)],
      setCursor: [(plot) => showReadout(plot, readout, { x, y, series })],
    },
  };
}

function axisOf({ show, log, ticks = log && logTicks }) {
  return {
    font: FONT,
    labelFont: FONT,
    labelSize: 18,
    stroke: () => colour("muted"),
    grid: { stroke: () => colour("grid"), width: 1 },
    ticks: { show: false },
    values: (_, values) => values.map((value) => show(value)),
    ...(ticks && { filter: (_, values) => values, splits: (plot, _, low, high) => ticks(low, high, plot.width) }),
  };
}

function logTicks(low, high, width) {
  const within = (steps) =>
    Array.from({ length: 17 }, (_, power) => steps.map((step) => step * 10 ** (power - 16)))
      .flat()
      .filter((tick) => tick >= low && tick <= high);
  return [[1, 2, 5], [1, 3]].map(within).find((ticks) => ticks.length <= width / 70) ?? within([1]);
}

function seriesOf({ colour: name, dash, area, steps, points = false }) {
  return {
    stroke: () => colour(name),
    width: dash || area ? 1.5 : 2,
    dash: dash ? [5, 5] : [],
    points: { show: points, size: 7, fill: () => colour(name) },
    ...(area && { fill: () => `${colour(name)}40` }),
    ...(steps && { paths: uPlot.paths.stepped({ align: 1 }) }),
  };
}

function showReadout({ cursor: { idx }, data }, readout, { x, y, series }) {
  readout.hidden = idx == null || data[0][idx] == null;
  if (readout.hidden) return;
  const values = series.map((each, place) => `${each.label}: ${y.show(data[place + 1][idx])}`);
  fill(readout, h("strong", x.show(data[0][idx])), values.map((text) => h("div", text)));
}
