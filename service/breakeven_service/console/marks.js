// What is drawn on a chart besides its series:
//   shades  [{from, to, colour, strength}]  upright strips
//   band    {x, low, high, colour}          an interval around a series
//   lines   [{x, label, colour, dash}]      upright lines
//   dots    [{x, y, label, colour, below}]

export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

function placesOn(plot) {
  const { min, max } = plot.scales.x;
  return {
    x: (value) => plot.valToPos(Math.min(Math.max(value, min), max), "x", true),
    y: (value) => plot.valToPos(value, "y", true),
  };
}

export function drawShading(plot, { shades = [], band }) {
  const [{ ctx, bbox }, at] = [plot, placesOn(plot)];
  ctx.save();
  for (const shade of shades) {
    const [left, right] = [shade.from, shade.to].map((value) => Math.round(at.x(value)));
    Object.assign(ctx, { fillStyle: colour(shade.colour), globalAlpha: 0.12 * shade.strength });
    ctx.fillRect(left, bbox.top, right - left, bbox.height);
  }
  if (band) drawBand(ctx, at, band);
  ctx.restore();
}

function drawBand(ctx, at, band) {
  const points = band.x.map((x, place) => ({ x, low: band.low[place], high: band.high[place] }));
  const known = points.filter((point) => point.low != null);
  const [area, whiskers] = [new Path2D(), new Path2D()];
  for (const { x, low, high } of known) {
    area.lineTo(at.x(x), at.y(high));
    whiskers.moveTo(at.x(x), at.y(low));
    whiskers.lineTo(at.x(x), at.y(high));
  }
  for (const { x, low } of known.toReversed()) area.lineTo(at.x(x), at.y(low));
  Object.assign(ctx, { fillStyle: colour(band.colour), strokeStyle: colour(band.colour), globalAlpha: 0.14 });
  ctx.fill(area);
  Object.assign(ctx, { globalAlpha: 0.4, lineWidth: 1.5 * uPlot.pxRatio });
  ctx.setLineDash([]);
  ctx.stroke(whiskers);
}

export function drawMarks(plot, { lines = [], dots = [] }) {
  const [{ ctx, bbox }, at, unit] = [plot, placesOn(plot), uPlot.pxRatio];
  ctx.save();
  for (const line of lines) {
    Object.assign(ctx, { strokeStyle: colour(line.colour), lineWidth: 2 * unit });
    ctx.setLineDash(line.dash ? [5 * unit, 4 * unit] : []);
    ctx.beginPath();
    ctx.moveTo(at.x(line.x), bbox.top);
    ctx.lineTo(at.x(line.x), bbox.top + bbox.height);
    ctx.stroke();
  }
  lines.forEach((line, place) => drawLabel(plot, line, at.x(line.x), bbox.top + (8 + 16 * place) * unit));
  ctx.setLineDash([]);
  for (const dot of dots) {
    Object.assign(ctx, { fillStyle: colour(dot.colour), strokeStyle: colour("surface"), lineWidth: 2 * unit });
    ctx.beginPath();
    ctx.arc(at.x(dot.x), at.y(dot.y), 6 * unit, 0, 2 * Math.PI);
    ctx.fill();
    ctx.stroke();
    drawLabel(plot, dot, at.x(dot.x), at.y(dot.y) + (dot.below ? 15 : -15) * unit);
  }
  ctx.restore();
}

function drawLabel({ ctx, bbox }, mark, x, y) {
  const unit = uPlot.pxRatio;
  ctx.font = `600 ${12 * unit}px system-ui, sans-serif`;
  const fits = x + ctx.measureText(mark.label).width + 8 * unit < bbox.left + bbox.width;
  const place = [mark.label, x + (fits ? 6 : -6) * unit, y];
  Object.assign(ctx, { textAlign: fits ? "left" : "right", textBaseline: "middle", lineJoin: "round" });
  Object.assign(ctx, { strokeStyle: colour("surface"), fillStyle: colour(mark.colour), lineWidth: 3 * unit });
  ctx.setLineDash([]);
  ctx.strokeText(...place);
  ctx.fillText(...place);
}
