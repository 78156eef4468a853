// What is drawn on a chart besides its series:
//   shades  [{from, to, colour, strength}]  upright strips
//   band    {x, low, high, colour}          an interval around a series
//   lines   [{x, label, colour, dash}]      upright lines
//   dots    [{x, y, label, colour, below}]

/** The current value of one of the theme's colours. */
export const themeColour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

/** Functions that turn data into canvas pixels. An x outside the axis is put at its end. */
function pixelsOn(plot) {
  const { min, max } = plot.scales.x;
  return {
    x: (value) => plot.valToPos(Math.min(Math.max(value, min), max), "x", true),
    y: (value) => plot.valToPos(value, "y", true),
  };
}

/** Draws what lies behind the series. */
export function drawShading(plot, { shades = [], band }) {
  const { ctx, bbox } = plot;
  const pixel = pixelsOn(plot);
  ctx.save();
  for (const shade of shades) {
    const left = Math.round(pixel.x(shade.from));
    const right = Math.round(pixel.x(shade.to));
    Object.assign(ctx, { fillStyle: themeColour(shade.colour), globalAlpha: 0.12 * shade.strength });
    ctx.fillRect(left, bbox.top, right - left, bbox.height);
  }
  if (band) drawBand(ctx, pixel, band);
  ctx.restore();
}

function drawBand(ctx, pixel, band) {
  const points = band.x.map((x, index) => ({ x, low: band.low[index], high: band.high[index] }));
  const known = points.filter((point) => point.low != null);
  const area = new Path2D();
  const whiskers = new Path2D();
  for (const { x, low, high } of known) {
    area.lineTo(pixel.x(x), pixel.y(high));
    whiskers.moveTo(pixel.x(x), pixel.y(low));
    whiskers.lineTo(pixel.x(x), pixel.y(high));
  }
  for (const { x, low } of known.toReversed()) area.lineTo(pixel.x(x), pixel.y(low));
  Object.assign(ctx, { fillStyle: themeColour(band.colour), strokeStyle: themeColour(band.colour), globalAlpha: 0.14 });
  ctx.fill(area);
  Object.assign(ctx, { globalAlpha: 0.4, lineWidth: 1.5 * uPlot.pxRatio });
  ctx.setLineDash([]);
  ctx.stroke(whiskers);
}

/** Draws what lies in front of the series. */
export function drawMarks(plot, { lines = [], dots = [] }) {
  const { ctx, bbox } = plot;
  const pixel = pixelsOn(plot);
  const unit = uPlot.pxRatio;
  ctx.save();
  for (const line of lines) {
    Object.assign(ctx, { strokeStyle: themeColour(line.colour), lineWidth: 2 * unit });
    ctx.setLineDash(line.dash ? [5 * unit, 4 * unit] : []);
    ctx.beginPath();
    ctx.moveTo(pixel.x(line.x), bbox.top);
    ctx.lineTo(pixel.x(line.x), bbox.top + bbox.height);
    ctx.stroke();
  }
  lines.forEach((line, index) => drawLabel(plot, line, pixel.x(line.x), bbox.top + (8 + 16 * index) * unit));
  ctx.setLineDash([]);
  for (const dot of dots) {
    Object.assign(ctx, {
      fillStyle: themeColour(dot.colour),
      strokeStyle: themeColour("surface"),
      lineWidth: 2 * unit,
    });
    ctx.beginPath();
    ctx.arc(pixel.x(dot.x), pixel.y(dot.y), 6 * unit, 0, 2 * Math.PI);
    ctx.fill();
    ctx.stroke();
    drawLabel(plot, dot, pixel.x(dot.x), pixel.y(dot.y) + (dot.below ? 15 : -15) * unit);
  }
  ctx.restore();
}

function drawLabel({ ctx, bbox }, mark, x, y) {
  const unit = uPlot.pxRatio;
  ctx.font = `600 ${12 * unit}px system-ui, sans-serif`;
  const fitsOnRight = x + ctx.measureText(mark.label).width + 8 * unit < bbox.left + bbox.width;
  const labelX = x + (fitsOnRight ? 6 : -6) * unit;
  Object.assign(ctx, { textAlign: fitsOnRight ? "left" : "right", textBaseline: "middle", lineJoin: "round" });
  Object.assign(ctx, { strokeStyle: themeColour("surface"), fillStyle: themeColour(mark.colour), lineWidth: 3 * unit });
  ctx.setLineDash([]);
  ctx.strokeText(mark.label, labelX, y);
  ctx.fillText(mark.label, labelX, y);
}
