// The real-world rate: the policy's prior.

import { fill, h } from "../dom.js";
import { className, oneIn, percent } from "../format.js";
import { settingValue } from "../settings.js";
import { button, card, notice } from "../widgets.js";
import { slider } from "./slider.js";

export function rateCard(draft, version) {
  const defaultPrior = version.settings.prior ?? version.training_prior; // which may be by class
  const modelRate = typeof defaultPrior === "number" ? defaultPrior : version.training_prior;
  const content = h("div.stack");

  function choose(prior) {
    draft.set("prior", prior);
    render();
    content.querySelector("input, button").focus();
  }
  function render() {
    const prior = draft.value("prior") ?? defaultPrior;
    if (typeof prior !== "number") {
      const replace = button("Replace with one rate for all", () => choose(modelRate));
      return fill(content, h("div.kept", settingValue("prior", prior)), h("div", replace));
    }
    const reset = button(`Use the model’s own, ${percent(modelRate)}`, () => choose(null), { class: "quiet" });
    reset.hidden = draft.value("prior") == null;
    const control = slider({
      label: "How common is it today?",
      unit: "%",
      ticks: [0.01, 0.1, 1, 10, 50],
      limit: 100,
      value: 100 * prior,
      describe: (value) =>
        `${oneIn(value / 100)} records is “${className(version.positive, version)}”. Also called the prior.`,
      onchange(value) {
        reset.hidden = false;
        draft.set("prior", Number((value / 100).toPrecision(12)));
      },
    });
    return fill(content, control, reset);
  }
  const tracked =
    draft.policy.tracking === "on" && notice("info", "The rate follows traffic. Saving one here pauses that.");
  return card("Real-world rate", null, tracked, render());
}
