// Scoring a file, and downloading its decisions.

import { send } from "../api.js";
import { download, h } from "../dom.js";
import { filePicker } from "../files.js";
import { pastConsent, policyFields } from "../history.js";
import { idFields } from "../settings.js";
import { button, card, field, form, heading, nameInput, notice, scopeNotice } from "../widgets.js";

const MEDIA_TYPES = {
  xlsx: "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
  csv: "text/csv",
  parquet: "application/vnd.apache.parquet",
};
const ABOUT = "You get the table back with each row’s action, its chance and its expected cost added.";
const WITH_HISTORY =
  "Rows are decided in time order, up to 100,000 at once; “breakeven score” takes more. " +
  "To test on past rows and change nothing, use Backtest.";

export function scoreFileTab(policy, version) {
  const ids = idFields(policy);
  const fields = policyFields(policy, version).map(([name]) => name);
  const names = new Set([...version.features.map((feature) => feature.name), ...fields, ...ids]);
  const columns = [...names].map((name) => h("code", name));
  const consent = pastConsent(version, "this file’s records");
  return h(
    "div.pair",
    card("Score a file", ABOUT, scopeNotice("score", "score") ?? scoringForm(() => policy.name, consent)),
    card(
      "The columns it needs",
      "In any order. Other columns are carried through, and an empty cell is a missing value.",
      h("div.row", columns),
      h("p.hint", `These are real decisions: the monitor counts them${ids.length ? ", and they are stored" : ""}.`),
      version.history && h("p.hint", WITH_HISTORY),
    ),
  );
}

/** The page for a key that may score, and may not list the policies. */
export function scoreOnlyPage() {
  const name = nameInput();
  const named = field("Policy", name, "Your key can score but not browse, so type the policy’s name.");
  const caution = h("p.hint", "These are real decisions. If the policy has history, they also change later ones.");
  const scoring = scoringForm(() => name.value, named, caution);
  return h("div.narrow", heading("Score a file", ABOUT), card(null, null, scoring));
}

function scoringForm(policyName, ...fields) {
  const picker = filePicker({ accept: ".xlsx,.csv,.tsv,.txt,.parquet", hint: "Excel (.xlsx), CSV or Parquet." });
  const explain = h("input", { type: "checkbox" });
  const report = h("input", { type: "checkbox" });

  async function score(file, options) {
    const { stem, ending = "" } = file.name.match(/^(?<stem>.*?)(?:\.(?<ending>[^.]*))?$/).groups;
    const format = Object.hasOwn(MEDIA_TYPES, ending.toLowerCase()) ? ending.toLowerCase() : "csv";
    const response = await send("POST", `policies/${policyName()}/score`, {
      body: file,
      headers: { "Content-Type": MEDIA_TYPES[format] },
      query: { ...options, keep: "*", explain: explain.checked, on_error: report.checked && "report" },
    });
    const answer = await response.blob();
    const name = `${stem}-decisions.${format}`;
    download(answer, name);
    const text = `Downloaded ${name}, decided by revision ${response.headers.get("Breakeven-Revision")}.`;
    return notice(
      "good",
      h("p", text),
      button("Download it again", () => download(answer, name)),
    );
  }
  return form(
    "Score and download",
    () => picker.read(score),
    fields,
    picker.input,
    h("label.check", explain, "Add the reasons for each decision"),
    h("label.check", report, "Carry on past bad rows, and mark them in an “error” column"),
    picker.options,
  );
}
