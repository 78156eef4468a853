// Line charts, on uPlot. Colours are the names of CSS variables, so they follow the theme.

import { fill, h } from "./dom.js";
import { percent } from "./format.js";
import { drawMarks, drawShading, themeColour } from "./marks.js";
import { currentVisit } from "./navigation.js";

const FONT = "12px system-ui, sans-serif";
const SERIES_COLOURS = 5;
const DEFAULT_WIDTH = 300; // until the chart is laid out
const PIXELS_PER_TICK = 70;
const UPLOT_SCALES = { linear: 1, logarithmic: 3 };

/**
 * A chart's `element`, and `set(columns, marks)` to give it data.
 *
 * The axes `x` and `y` are {label, format, log, range, ticks}, and `series` are {label, colour, dash, area, steps, points}.
 * `columns` are the x values and then each series' values. marks.js describes `marks`.
 */
export function chart({ label, x, y, series, legend = series, height = 230 }) {
  const canvas = h("div.plot", { role: "img", "aria-label": label, style: { height: `${height}px` } });
  const readout = h("div.readout", { hidden: true });
  const state = { marks: {} };
  const noData = [[], ...series.map(() => [])];
  const plot = new uPlot(plotOptions({ x, y, series, height }, state, readout), noData, canvas);
  const resizer = new ResizeObserver(() => plot.setSize({ width: canvas.clientWidth || DEFAULT_WIDTH, height }));
  const signal = currentVisit();
  resizer.observe(canvas);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => plot.redraw(false), { signal });
  signal.addEventListener("abort", () => {
    resizer.disconnect();
    plot.destroy();
  });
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

/** An axis of shares, shown as percentages. `range` gives its two ends. */
export const shareAxis = (label, range) => ({ label, range, format: percent });
export const zeroToOne = () => [0, 1];

export function legendOf(items) {
  const swatch = (item) => h(item.dash ? "i.dashed" : "i", { style: { color: `var(--${item.colour})` } });
  const entries = items.map((item) => h("span", swatch(item), item.label));
  return h("figcaption.legend", entries);
}

/** The colour of the action at `index`. The first action, which is for ordinary records, is neutral. */
export function seriesColour(index) {
  if (index === 0) return "neutral";
  return `series-${((index - 1) % SERIES_COLOURS) + 1}`;
}

/** The default range of a y axis: it includes zero, and leaves a tenth to spare. */
function rangeFromZero(low, high) {
  const bottom = Math.min(low * 1.1, 0);
  if (high > 0) return [bottom, high * 1.1];
  return [bottom, low < 0 ? 0 : 1];
}

function plotOptions({ x, y, series, height }, state, readout) {
  const xRange = x.range ?? ((low, high) => [low, high]);
  const yRange = y.range ?? rangeFromZero;
  return {
    width: DEFAULT_WIDTH,
    height,
    padding: [14, 18, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false, y: false }, points: { show: false } },
    scales: {
      x: {
        time: false,
        distr: x.log ? UPLOT_SCALES.logarithmic : UPLOT_SCALES.linear,
        range: (_, low, high) => xRange(low, high, state.marks),
      },
      y: { range: (_, low, high) => yRange(low, high, state.marks) },
    },
    axes: [
      { ...axisOptions(x), label: x.label, size: 28, space: PIXELS_PER_TICK },
      { ...axisOptions(y), size: 54, space: 36 },
    ],
    series: [{}, ...series.map(seriesOptions)], // uPlot's first series is the x values
    hooks: {
      drawAxes: [(plot) => drawShading(plot, state.marks)],
      draw: [(plot) => drawMarks(plot, state.marks)],
      setCursor: [(plot) => showReadout(plot, readout, { x, y, series })],
    },
  };
}

function axisOptions(axis) {
  const options = {
    font: FONT,
    labelFont: FONT,
    labelSize: 18,
    stroke: () => themeColour("muted"),
    grid: { stroke: () => themeColour("grid"), width: 1 },
    ticks: { show: false },
    values: (_, values) => values.map((value) => axis.format(value)),
  };
  const ticks = axis.ticks ?? (axis.log ? logTicks : null);
  if (ticks) {
    options.splits = (plot, _, low, high) => ticks(low, high, plot.width);
    options.filter = (_, values) => values; // or uPlot would thin them
  }
  return options;
}

/** Ticks for an axis of shares: at 1, 2 and 5 times each power of ten, or at fewer if those would not fit. */
function logTicks(low, high, width) {
  function ticksAt(multiples) {
    const ticks = [];
    for (let power = -16; power <= 0; power++) ticks.push(...multiples.map((multiple) => multiple * 10 ** power));
    return ticks.filter((tick) => tick >= low && tick <= high);
  }
  const candidates = [ticksAt([1, 2, 5]), ticksAt([1, 3])];
  return candidates.find((ticks) => ticks.length <= width / PIXELS_PER_TICK) ?? ticksAt([1]);
}

function seriesOptions({ colour, dash, area, steps, points = false }) {
  const options = {
    stroke: () => themeColour(colour),
    width: dash || area ? 1.5 : 2,
    dash: dash ? [5, 5] : [],
    points: { show: points, size: 7, fill: () => themeColour(colour) },
  };
  if (area) options.fill = () => `${themeColour(colour)}40`; // a quarter opaque
  if (steps) options.paths = uPlot.paths.stepped({ align: 1 });
  return options;
}

/** Shows the values under the cursor. */
function showReadout(plot, readout, { x, y, series }) {
  const point = plot.cursor.idx;
  const [xValues, ...seriesValues] = plot.data;
  readout.hidden = point == null || xValues[point] == null;
  if (readout.hidden) return;
  const lines = series.map(({ label }, index) => h("div", `${label}: ${y.format(seriesValues[index][point])}`));
  fill(readout, h("strong", x.format(xValues[point])), lines);
}
