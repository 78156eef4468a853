// What a policy knows of past records: looking an entity up, erasing it, and adding records.

import { get, send, session } from "../api.js";
import { fill, h } from "../dom.js";
import { filePicker } from "../files.js";
import { count, number, plural } from "../format.js";
import { keyName } from "../history.js";
import { idFields } from "../settings.js";
import * as ui from "../widgets.js";

const NO_DOWNLOAD =
  "This past is kept on the server, so the policy cannot be downloaded to decide elsewhere. " +
  "Score files here, or with “breakeven score”, which sends a large file in time order.";

export async function historyTab(policy, version) {
  if (!version.history) {
    const open = ui.linkButton(`models/${policy.model}/${policy.version}`, "Open the model");
    return ui.empty("This policy has no history", "Its model decides each record from its own fields.", open);
  }
  const path = `policies/${policy.name}/history`;
  const stats = h("div.stats");
  const showSummary = async () => fill(stats, summaryStats(await get(path)));
  await showSummary();
  const upload = ui.scopeNotice("write", "add past records") ?? uploadForm(path, showSummary);
  const uploadAbout =
    "Such as those since the training file ended. Nothing is decided, and a file that is sent twice counts once. " +
    `If it has “${idFields(policy).join("” and “")}”, their outcomes can be reported later.`;
  return [
    stats,
    h(
      "div.pair.top-aligned",
      ui.card("Look up an entity", null, lookupForm(path, version.history.keys, showSummary)),
      ui.card("Add past records", uploadAbout, upload),
    ),
    h("p.hint", NO_DOWNLOAD),
  ];
}

function summaryStats({ records, time, keys, amounts, last_time: lastTime }) {
  return [
    ui.stat("Past records", count(records), lastTime == null ? null : `The latest “${time}” is ${lastTime}.`),
    ui.stat("Kept for each", keys.map(keyName).join(", "), `Sums of ${["records", ...amounts].join(", ")}.`),
  ];
}

function lookupForm(path, keys, onErased) {
  const key = ui.select(keys.map((each, index) => [index, keyName(each)]));
  const valueFields = h("div.fields");
  let inputs;
  function showInputs() {
    inputs = [keys[key.value]].flat().map((name) => ({ name, input: h("input", { required: true }) }));
    fill(valueFields, inputs.map(({ name, input }) => ui.field(`Value of ${name}`, input)));
  }
  key.addEventListener("change", showInputs);
  showInputs();

  async function lookUp() {
    const names = inputs.map(({ name }) => name);
    const values = inputs.map(({ input }) => input.value.trim());
    const title = names.map((name, index) => `${name} “${values[index]}”`).join(" with ");
    const address = `${path}/${segment(names.join(","))}/${segment(joinValues(values))}`;
    try {
      return entityView(await get(address), { title, address, onErased });
    } catch (error) {
      if (error.code !== "entity_not_found") throw error;
      return ui.notice("info", `Nothing is known of ${title}, so it reads as new.`);
    }
  }
  return ui.form("Look up", lookUp, ui.field("Key", key), valueFields);
}

/** Several values have commas between them, and a backslash before any comma or backslash of their own. */
function joinValues(values) {
  return values.length === 1 ? values[0] : values.map((value) => value.replace(/[\\,]/g, "\\$&")).join(",");
}

function segment(text) {
  // A browser takes these for steps in the path, however they are escaped.
  if ([".", ".."].includes(text)) throw new Error(`A browser cannot ask for “${text}”. Use “breakeven history”.`);
  return encodeURIComponent(text);
}

function entityView({ records, last_time: lastTime, at, sums }, { title, address, onErased }) {
  const amounts = Object.keys(sums[0].amounts);
  const headings = ["Records", ...amounts, "Known outcomes", "Positives"].map(ui.numeric);
  const rows = sums.map((row) => [
    spanInWords(row.half_life_days),
    ...[row.records, ...Object.values(row.amounts), row.known_outcomes, row.positives].map(roundedSum),
  ]);
  const view = h("div.stack");
  const output = h("div.output");
  async function erase() {
    if (!confirm(`Erase the past of ${title} for good? It then reads as new. Its decisions stay.`)) return;
    await send("DELETE", address);
    fill(view, ui.notice("good", `Erased what was known of ${title}.`));
    await onErased();
  }
  return fill(
    view,
    h("p", `The ${title} has ${plural(records, "record")}. The last is of ${lastTime}.`),
    ui.table(["Half-life", ...headings], rows),
    h("p.hint", `Sums at ${at}. A record counts half as much after each half-life.`),
    session.can("write") && h("div", ui.button("Erase this entity", () => ui.attempt(output, erase))),
    output,
  );
}

const roundedSum = (sum) => number(Math.round(100 * sum) / 100, 4);

function spanInWords(days) {
  const units = { day: days, hour: days * 24, minute: days * 1440, second: days * 86_400 };
  const [unit, amount] = Object.entries(units).find(([name, value]) => value > 0.999 || name === "second");
  return `${number(amount)} ${unit}${number(amount) === "1" ? "" : "s"}`;
}

function uploadForm(path, onAdded) {
  const hint = "Excel (.xlsx), CSV or Parquet, with or without the outcomes.";
  const picker = filePicker({ accept: ".xlsx,.csv,.tsv,.txt,.parquet,.gz", hint });
  async function upload(file, query) {
    const headers = { "Content-Type": "application/octet-stream" };
    const response = await send("POST", path, { body: file, query, headers });
    const { added, updated, unchanged, warnings } = await response.json();
    await onAdded();
    const text = `Added ${plural(added, "record")}. Updated: ${count(updated)}. Known already: ${count(unchanged)}.`;
    return h("div.stack", ui.notice("good", text), ui.warnings(warnings));
  }
  return ui.form("Add to the past", () => picker.read(upload), picker.input, picker.options);
}
