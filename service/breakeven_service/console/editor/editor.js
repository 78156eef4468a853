// The policy editor. It sends only the settings that were touched, so every other one is kept.

import { call, get, list, session } from "../api.js";
import { writePolicy } from "../changes.js";
import { fill, h } from "../dom.js";
import { idFieldChooser } from "../history.js";
import { reload } from "../navigation.js";
import { otherSettings, settingName, settingValue } from "../settings.js";
import * as ui from "../widgets.js";
import { costsCard } from "./costs.js";
import { draftOf } from "./draft.js";
import { rateCard } from "./rate.js";
import { resultsPanel } from "./results.js";

export async function editorTab(policy, version) {
  const [liveTable, model, datasets] = await Promise.all([
    get(`policies/${policy.name}/revisions/${policy.revision}/costs`),
    get(`models/${policy.model}`),
    session.isLimited() ? [] : list("datasets"),
  ]);
  const results = resultsPanel(policy, version);
  const dataset = ui.select([["", "The model’s held-out rows"], ...ui.namesAsOptions(datasets)]);
  const draft = draftOf(policy, () => {
    saving.refresh();
    preview();
  });
  const saving = saveBar(draft);
  const preview = oneAtATime(async () => {
    const request = { ...draft.patch(), dataset: dataset.value || null, charts: true };
    const isChanged = draft.isChanged();
    await call("POST", `policies/${policy.name}/preview`, request).then(
      (answer) => results.show(answer, { isChanged, unit: draft.value("cost_unit") }),
      results.fail,
    );
  });
  dataset.addEventListener("change", preview);
  await preview();
  const controls = [costsCard(draft, liveTable, version), rateCard(draft, version), moreCard(draft, model, dataset)];
  return [h("div.editor", h("div.stack", controls), results.element), saving.element];
}

/** Calls made while `work` runs become one more run, so a drag shows its latest value and never floods the server. */
function oneAtATime(work) {
  let isRunning = false;
  let isWanted = false;
  return async () => {
    isWanted = true;
    if (isRunning) return;
    isRunning = true;
    try {
      while (isWanted) {
        isWanted = false;
        await work();
      }
    } finally {
      isRunning = false;
    }
  };
}

/** The unit, the version, the rows that previews use, and the settings that have no control. */
function moreCard(draft, model, dataset) {
  const { policy } = draft;
  const unit = h("input", { value: draft.value("cost_unit"), maxlength: 40, placeholder: "Such as EUR" });
  unit.addEventListener("input", () => draft.set("cost_unit", unit.value.trim() || null));
  const versionName = (number) => `v${number}${number === model.latest_version ? " (newest)" : ""}`;
  const version = ui.select(
    model.versions.map((number) => [number, versionName(number)]),
    draft.value("version"),
  );
  version.addEventListener("change", () => draft.set("version", Number(version.value)));
  const kept = otherSettings(policy).map((key) => [h("dt", settingName(key)), h("dd", settingValue(key, policy[key]))]);
  return ui.card(
    null,
    null,
    h("div.fields", ui.field("Currency or unit", unit), ui.field("Model version", version)),
    !policy.id_field && idFieldForHistory(draft, version),
    ui.field("Work out the figures on", dataset),
    kept.length > 0 && ui.disclosure("Other settings, which saving keeps", h("dl.kept", kept)),
  );
}

/** For a policy that stores no decisions: asks for an id field while `select` names a version with history. */
function idFieldForHistory(draft, select) {
  const input = h("input", { value: draft.value("id_field") });
  input.addEventListener("change", () => draft.set("id_field", input.value.trim() || null));
  const element = h("div.output");
  async function askIfNeeded() {
    const { history } = await get(`models/${draft.policy.model}/versions/${select.value}`);
    return (history || input.value) && idFieldChooser(input);
  }
  select.addEventListener("change", () => ui.attempt(element, askIfNeeded));
  if (Number(select.value) !== draft.policy.version) ui.attempt(element, askIfNeeded);
  return element;
}

function saveBar(draft) {
  const note = h("input", {
    maxlength: 2000,
    placeholder: "Why? This note is kept with the revision.",
    "aria-label": "Note",
  });
  note.value = draft.note;
  note.addEventListener("input", () => (draft.note = note.value));
  const save = () =>
    writePolicy(draft.policy, {
      method: "PATCH",
      body: { ...draft.patch(), note: note.value.trim() || null },
      staleAction: "Load it, and keep my changes as a draft",
      onStale() {
        draft.rebase();
        reload();
      },
      onSaved(saved) {
        draft.discard();
        reload(`Revision ${saved.revision} is live. It ${saved.summary}.`);
      },
    });
  const discard = ui.button("Discard", () => {
    draft.discard();
    reload();
  });
  const element = h("div.save-bar");
  if (session.can("write")) fill(element, ui.form("Save and go live", save, h("strong", "Draft"), note, discard));
  else fill(element, h("div.row", ui.scopeNotice("write", "save this draft"), discard));
  const refresh = () => (element.hidden = !draft.isChanged());
  refresh();
  return { element, refresh };
}
