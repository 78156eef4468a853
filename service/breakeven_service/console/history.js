// History in training: asking for it, offering it, and what a version chose and gained by it.

import { session } from "./api.js";
import { fill, h } from "./dom.js";
import { between, number, percent, plural } from "./format.js";
import { submitJob } from "./jobs.js";
import { newestSettings } from "./newest-settings.js";
import * as ui from "./widgets.js";

export const keyName = (key) => [key].flat().join(" + ");
const keysAsText = (keys) => (keys ?? []).map(keyName).join(", ");

function keysFromText(text) {
  const split = (joined, sign) => joined.split(sign).map((part) => part.trim()).filter(Boolean);
  const keys = split(text, ",").map((key) => split(key, "+"));
  return keys.map((columns) => (columns.length === 1 ? columns[0] : columns));
}

/**
 * The choice of history, and a function that resolves to the `setting`.
 * Until they are changed, it and the input `delay` are those of the newest version of the model which `model` names.
 */
export function historyFields(model, delay) {
  const changed = new Set();
  const isOn = h("input", { type: "checkbox" });
  const keys = h("input", { placeholder: "Choose for me", oninput: () => changed.add(keys) });
  const keysField = h("div", ui.field("Keep a history of", keys, "Columns, such as: card, shop, card + shop"));
  const showKeys = () => (keysField.hidden = !isOn.checked);
  const output = h("div.output");
  isOn.addEventListener("change", () => {
    changed.add(isOn);
    showKeys();
  });
  if (delay.value) changed.add(delay);
  delay.addEventListener("input", () => changed.add(delay));

  async function setting() {
    const name = model.value;
    const { history: inherited, outcome_delay_days: inheritedDelay } = await newestSettings(name);
    if (name === model.value) {
      if (!changed.has(isOn)) isOn.checked = Boolean(inherited);
      if (!changed.has(keys)) keys.value = keysAsText(inherited?.keys);
      if (!changed.has(delay)) delay.value = inherited ? (inheritedDelay ?? "") : "";
      showKeys();
    }
    if (!isOn.checked) return changed.has(isOn) || inherited === false ? false : null;
    if (!changed.has(keys)) return inherited || true;
    const stated = keysFromText(keys.value);
    return { keys: stated.length ? stated : null, amounts: inherited?.amounts ?? null };
  }
  const refresh = () => setting().catch((error) => fill(output, ui.problem(error)));
  model.addEventListener("change", refresh);
  showKeys();
  refresh();
  const choice = h("label.check", isOn, "Use history: what each row’s card, shop or machine did before");
  return { element: [choice, keysField, output], setting };
}

/** The warning that a version should be trained with history, if it has that and this key can act on it. */
export function historySuggestion(version) {
  if (!session.can("write") || session.isLimited()) return undefined;
  return version.warning_details.find(({ code }) => code === "history_suggested");
}

/** Offers to train the version again, with history and otherwise the same settings. */
export function historyOffer({ model, settings }, suggestion) {
  const delay = h("input", { type: "number", min: 0, max: 36500, step: "any", value: settings.outcome_delay_days });
  const train = () =>
    submitJob(`models/${model}/versions`, {
      ...settings,
      history: true,
      outcome_delay_days: delay.value ? Number(delay.value) : null,
    });
  const hint = "Past outcomes, such as a shop’s chargebacks, are used only if you say how long they take.";
  return ui.card(
    "History may save more",
    "This makes a new version, which shows what history added. No live policy changes.",
    h("p", suggestion.cause),
    ui.form("Train again with history", train, ui.field("Days until an outcome is known", delay, hint)),
  );
}

/** The fields that a policy's costs and priors read from a record, as [name, type]. History gives its own features. */
export function policyFields(policy, version) {
  const isFromHistory = (field) => version.history?.features.some(({ name }) => name === field);
  return Object.entries(policy.fields).filter(([name]) => !isFromHistory(name));
}

export function historyCard({ history }) {
  if (!history) return null;
  const points = (share) => number(100 * share, 2);
  const delay = history.outcome_delay_days;
  const outcomes =
    delay == null
      ? "Past outcomes are not used, because training was not told how long they take."
      : `An outcome counts ${number(delay)} ${delay === 1 ? "day" : "days"} after its record at the earliest.`;
  const featuresOf = (key) => history.features.filter((feature) => keyName(feature.key) === keyName(key));
  const lists = history.keys.map((key) => {
    const names = featuresOf(key).map(({ name }) => name);
    const title = `What it knows of each ${keyName(key)}: ${plural(names.length, "feature")}`;
    return ui.disclosure(title, ui.bulletList(names));
  });
  return ui.card(
    "History",
    `Each record is decided knowing those with an earlier “${history.time}”. Callers send only the record itself.`,
    h(
      "p",
      `On held-out rows the model saves ${percent(history.savings)}, and ${percent(history.savings_without_history)} ` +
        `without history. History likely adds ${between(history.savings_added_interval, points)} points of savings.`,
    ),
    lists,
    h("p.hint", `${outcomes} Savings here are a mean over five prices of a miss.`),
  );
}

/** A box that must be ticked before a form scores `what`, or null where the policy has no history. */
export function pastConsent(version, what) {
  if (!version.history) return null;
  const keys = version.history.keys.map(keyName).join(" and its ");
  return ui.notice(
    "warn",
    h("p", `This policy has history. What you score here joins the past of its ${keys}, and changes later decisions.`),
    h("label.check", h("input", { type: "checkbox", required: true }), `Add ${what} to the live past`),
  );
}

/** The field in which a policy with history is told its `id_field`. */
export function idFieldChooser(input) {
  const hint = "Such as payment_id. History needs it to count each record once, so decisions are stored.";
  return ui.field("Field that identifies a record", input, hint);
}
