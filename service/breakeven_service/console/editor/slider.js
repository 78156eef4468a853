// A slider on a logarithmic scale, with a box for an exact value.

import { h, newId } from "../dom.js";

const STEPS_PER_DECADE = 20;

/**
 * `ticks` are the labelled values, from one end to the other. `describe` puts a value in words.
 * The box takes any value above 0 and below `limit`, even one beyond the ticks.
 */
export function slider({ label, unit, ticks, limit, value, describe, onchange }) {
  const stepOf = (amount) => Math.round(STEPS_PER_DECADE * Math.log10(amount));
  const valueAt = (step) => Number((10 ** (step / STEPS_PER_DECADE)).toPrecision(2));
  const min = stepOf(ticks[0]);
  const max = stepOf(ticks.at(-1));
  const range = h("input", { type: "range", min, max, "aria-label": `${label}, slider` });
  const box = h("input", { type: "number", id: newId(), step: "any", min: 0, max: limit });
  const words = h("p.hint");

  /** Shows a value in both controls, but leaves alone the one that the user is editing. */
  function show(current, source) {
    if (source !== range) range.value = stepOf(current);
    if (source !== box) box.value = Number(current.toPrecision(4));
    words.textContent = describe(current);
    range.ariaValueText = words.textContent;
    box.ariaInvalid = "false";
  }
  function change(current, source) {
    box.ariaInvalid = "true";
    if (!(current > 0 && current < limit)) return;
    show(current, source);
    onchange(current);
  }
  range.addEventListener("input", () => change(valueAt(range.value), range));
  box.addEventListener("input", () => change(box.valueAsNumber, box));
  show(value);
  const tick = (tickValue) =>
    h("span", { style: { left: `${(100 * (stepOf(tickValue) - min)) / (max - min)}%` } }, tickValue + unit);
  return h(
    "div.slider",
    h("div.entry", h("label", { for: box.id }, label), box, h("span", unit)),
    range,
    h("div.ticks", { "aria-hidden": "true" }, ticks.map(tick)),
    words,
  );
}
