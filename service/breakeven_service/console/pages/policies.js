// The list of policies, and the form that makes one.

import { call, get, list, session } from "../api.js";
import { h } from "../dom.js";
import { byline, sentence } from "../format.js";
import { idFieldChooser } from "../history.js";
import { go } from "../navigation.js";
import { card, empty, field, form, heading, link, linkButton, nameInput, table } from "../widgets.js";

export async function policiesPage() {
  const policies = await list("policies");
  const rows = policies.map((policy) => [
    link(`policies/${policy.name}`, policy.name),
    h("p.sentence", sentence(policy.summary)),
    link(`models/${policy.model}/${policy.version}`, `${policy.model} v${policy.version}`),
    byline(policy),
  ]);
  const about = "A policy gives each record the action that is cheapest for you. Changing one retrains nothing.";
  return [
    heading(
      "Policies",
      about,
      rows.length > 0 && !session.isLimited() && linkButton("models", "New policy from a model"),
    ),
    rows.length
      ? card(null, null, table(["Policy", "What it does", "Model", "Last changed"], rows))
      : await firstSteps(),
  ];
}

/** What to do next, while there is no policy. */
async function firstSteps() {
  if (session.isLimited()) return empty("No policies yet", "None of those that your key is limited to has been made.");
  const [model] = (await get("models", { limit: 1 })).items;
  if (model) {
    const open = linkButton(`models/${model.name}/${model.latest_version}`, `Open ${model.name}`);
    return empty("No policies yet", "You have a model. Open it, and say what a miss costs.", open);
  }
  const steps = [
    ["Upload past cases", "A workbook or a CSV file, with a column that says how each turned out."],
    ["Train a model", "Pick that column. The model learns how likely the event is."],
    ["Say what mistakes cost", "Each new record then gets the cheapest action."],
  ];
  return empty("From a spreadsheet to the cheapest decision", "It takes three steps.", [
    h(
      "ol.steps",
      steps.map(([title, text]) => h("li", h("strong", title), h("p.hint", text))),
    ),
    linkButton("datasets", "Upload a file"),
  ]);
}

export function newPolicyForm({ model, version, history }) {
  const name = nameInput(model);
  const ratio = h("input", { type: "number", required: true, min: 0.000001, step: "any", value: 10 });
  const idField = h("input", { required: true });
  async function create() {
    const policy = { model, version, costs: { ratio: ratio.valueAsNumber } };
    if (history) {
      policy.id_field = idField.value.trim();
      policy.outcome_delay_days = history.outcome_delay_days ?? 0;
    }
    await call("PUT", `policies/${name.value}`, policy, { headers: { "If-None-Match": "*" } });
    go(`policies/${name.value}`, "The policy is live. Move the sliders to see what other costs would do.");
  }
  return form(
    "Create the policy",
    create,
    field("Policy name", name),
    field("A miss costs as much as how many false alarms?", ratio, "A rough guess will do. You refine it next."),
    history && idFieldChooser(idField),
  );
}
