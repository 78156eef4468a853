// A slider on a logarithmic scale, with a box for an exact value.

import { h, newId } from "../dom.js";

const STEPS_PER_DECADE = 20;

/** `ticks` are the labelled values, from one end to the other. `describe` puts a value in words. */
export function slider({ label, unit, ticks, limit, value, describe, onchange }) {
  const placeOf = (each) => Math.round(STEPS_PER_DECADE * Math.log10(each));
  const [min, max] = [placeOf(ticks[0]), placeOf(ticks.at(-1))];
  const range = h("input", { type: "range", min, max, "aria-label": `${label}, slider` });
  const box = h("input", { type: "number", id: newId(), step: "any", min: 0, max: limit });
  const words = h("p.hint");

  function show(current, source) {
    if (source !== range) range.value = placeOf(current);
    if (source !== box) box.value = Number(current.toPrecision(4));
    words.textContent = range.ariaValueText = describe(current);
    box.ariaInvalid = "false";
  }
  function change(current, source) {
    box.ariaInvalid = "true";
    if (!(current > 0 && current < limit)) return;
    show(current, source);
    onchange(current);
  }
  range.addEventListener("input", () => change(Number((10 ** (range.value / STEPS_PER_DECADE)).toPrecision(2)), range));
  box.addEventListener("input", () => change(box.valueAsNumber, box));
  show(value);
  const tick = (each) => h("span", { style: { left: `${(100 * (placeOf(each) - min)) / (max - min)}%` } }, each + unit);
  const element = h(
    "div.slider",
    h("div.entry", h("label", { for: box.id }, label), box, h("span", unit)),
    range,
    h("div.ticks", { "aria-hidden": "true" }, ticks.map(tick)),
    words,
  );
  return { element, show };
}
