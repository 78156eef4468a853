// One record, and why it got its action.

import { call, get, send, session } from "../api.js";
import { gapName } from "../derived.js";
import { fill, h, newId } from "../dom.js";
import { TYPE_NAMES, className, money, number, percent } from "../format.js";
import { pastConsent, policyFields } from "../history.js";
import { ruleText } from "../rare/rule-text.js";
import { idFields } from "../settings.js";
import { attempt, bars, button, card, empty, field, form, notice, scopeNotice, stat, warnings } from "../widgets.js";

export async function tryTab(policy, version) {
  if (!session.can("score")) return scopeNotice("score", "try a record");
  const { features } = await get(`models/${policy.model}/versions/${policy.version}/features`);
  const inputs = inputsFor(policy, version, features.filter((feature) => !feature.from_history));
  if (version.history) await startAfterThePast(policy, inputs);
  const waiting = () => empty("No decision yet", "The form starts with typical values. Change any, then press Decide.");
  const result = h("div.stack", { "aria-live": "polite" }, waiting());

  async function decide() {
    const record = Object.fromEntries([...inputs].map(([name, { input }]) => [name, input.value.trim() || null]));
    const request = call("POST", `policies/${policy.name}/score`, { records: [record] }, { query: { explain: true } });
    const answer = await request.catch((error) => {
      fill(result, waiting());
      throw error;
    });
    const [decision] = answer.results;
    const mayErase = version.history && session.can("write") && !decision.replayed;
    const reasons = explanation(decision, record, policy, version);
    fill(result, warnings(answer.warnings), mayErase && eraser(policy, decision.id), reasons);
    result.scrollIntoView({ block: "nearest" });
  }
  const about = `An empty field is a missing value. This is a real decision${policy.id_field ? ", and is stored" : ""}.`;
  const fields = [...inputs.values()].map(({ element }) => element);
  const recordForm = form("Decide", decide, h("div.fields", fields), pastConsent(version, "this record"));
  return h("div.pair.top-aligned", card("The record", about, recordForm), result);
}

/** Fills in the time of the policy's latest record, since an earlier one would come late, and an id that is new. */
async function startAfterThePast(policy, inputs) {
  const { time, last_time: lastTime } = await get(`policies/${policy.name}/history`);
  if (lastTime != null) inputs.get(time).input.value = lastTime;
  for (const name of idFields(policy)) inputs.get(name).input.value ||= `tried-${Date.now()}`;
}

/** Offers to take a record that was only tried out of the policy's past again. */
function eraser(policy, id) {
  const element = h("div");
  async function erase() {
    await send("DELETE", `policies/${policy.name}/decisions/${encodeURIComponent(id)}`);
    return notice("good", "The decision is erased, and the past is as it was.");
  }
  const control = button("Erase this decision", () => attempt(element, erase));
  return fill(element, notice("info", h("p", "This record now counts for later decisions."), control));
}

/** By name, an input for each feature, each field that the costs read, and each id field. */
function inputsFor(policy, version, features) {
  const others = policyFields(policy, version).map(([name, type]) => ({ name, type }));
  const ids = idFields(policy).map((name) => ({ name }));
  const inputs = new Map();
  for (const { name, type, typical, categories = [] } of [...features, ...others, ...ids]) {
    if (inputs.has(name)) continue;
    const options = categories.map((category) => h("option", { value: category }));
    const choices = options.length > 0 ? h("datalist", { id: newId() }, options) : null;
    const value = typeof typical === "number" && !Number.isInteger(typical) ? Number(typical.toPrecision(6)) : typical;
    const placeholder = TYPE_NAMES[type] ?? "A new id";
    const isProse = type === "text" && !choices;
    const input = isProse
      ? h("textarea", { rows: 3, placeholder })
      : h("input", { value, list: choices?.id, placeholder });
    inputs.set(name, { input, element: h(type === "text" ? "div.whole-row" : "div", field(name, input), choices) });
  }
  return inputs;
}

function explanation(result, record, policy, version) {
  const cut =
    result.threshold == null ? "At the real-world rate." : `The cut for this record is ${percent(result.threshold)}.`;
  return [
    h(
      "div.stats",
      stat("Action", result.action, whyChosen(result), "accent"),
      stat(`Chance of “${className(policy.positive, version)}”`, percent(result.probability), cut),
    ),
    result.expected_costs && card("What each action is expected to cost", null, costBars(result, policy.cost_unit)),
    firedRules(result.reasons ?? []),
    result.reasons &&
      card("What moved the chance", "Against a typical record.", reasonBars(result.reasons, record, version)),
  ];
}

function whyChosen({ replayed, explored, action, expected_costs: costs }) {
  if (replayed) return "This id was decided before, and this is that decision.";
  if (explored) return "Drawn at random, as one of the policy’s trials.";
  const isCheapest = costs[action] <= Math.min(...Object.values(costs));
  return isCheapest ? "It has the lowest expected cost." : "The cheapest that the policy’s limits allow.";
}

function costBars({ action, expected_costs: costs }, unit) {
  const largest = Math.max(...Object.values(costs).map(Math.abs)) || 1;
  return bars(
    Object.entries(costs).map(([name, cost]) => ({
      label: name,
      share: Math.abs(cost) / largest,
      text: money(cost, unit),
      tone: name === action ? "accent" : "neutral",
    })),
  );
}

function firedRules(reasons) {
  const items = reasons.filter((reason) => reason.rule).map((reason) => h("li", ruleText(reason.rule)));
  if (items.length === 0) return null;
  return card(items.length > 1 ? "The rules that fired" : "The rule that fired", null, h("ul.fired", items));
}

function reasonBars(reasons, record, version) {
  const labelOf = ({ feature, since, words }) => {
    if (version.history?.features.some(({ name }) => name === feature)) return feature;
    if (since) return gapName(since, feature);
    if (words?.length) return `${feature}: ${words.map((word) => `“${word}”`).join(", ")}`;
    return `${feature}: ${words && record[feature] ? "the text as a whole" : (record[feature] ?? "missing")}`;
  };
  const effects = new Map(reasons.filter((reason) => reason.effect).map((reason) => [labelOf(reason), reason.effect]));
  if (!effects.size) return h("p", "Nothing: the model sees this record as typical.");
  const largest = Math.max(...[...effects.values()].map(Math.abs));
  return bars(
    [...effects].map(([label, effect]) => ({
      label,
      share: Math.abs(effect) / largest,
      text: `odds ${effect > 0 ? "up" : "down"} ${number(Math.exp(Math.abs(effect)))}×`,
      tone: effect > 0 ? "event" : "neutral",
    })),
  );
}
