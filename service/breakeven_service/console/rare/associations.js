// Rare items that occur together: what to ask, and what was found.

import { get } from "../api.js";
import { h } from "../dom.js";
import { count, number, percent, plural } from "../format.js";
import { resultPage, submitJob } from "../jobs.js";
import * as ui from "../widgets.js";
import { ruleText } from "./rule-text.js";

const TITLE = "Rare associations";

export async function associationsFormPage(name) {
  const { columns } = await get(`datasets/${name}`);
  const about = [
    `Finds rare items that occur together in `,
    ui.link(`datasets/${name}`, name),
    ", far more than by chance.",
  ];
  return h(
    "div.narrow",
    ui.heading(TITLE, about),
    ui.scopeNotice("write", "look for associations") ?? ui.card(null, null, searchForm(name, columns)),
  );
}

function searchForm(name, columns) {
  const columnSelect = (none) => ui.select([["", none], ...ui.namesAsOptions(columns)]);
  const numberInput = (value, limits) => h("input", { type: "number", required: true, value, ...limits });
  const item = columnSelect("Every column");
  const basket = columnSelect("Each row is a basket");
  const separator = h("input");
  const minRows = numberInput(5, { min: 2 });
  const minSupport = numberInput(10, { min: 0, max: 100, step: "any" });
  const values = h("textarea", { rows: 3, placeholder: "caviar = 80" });
  const basketFields = h(
    "div.fields",
    { hidden: true },
    ui.field("Baskets", basket, "Such as an order’s number."),
    ui.field("Separator", separator, "If a cell lists several items."),
  );
  item.addEventListener("change", () => (basketFields.hidden = !item.value));
  function submit() {
    const request = {
      min_rows: minRows.valueAsNumber,
      relative_support: minSupport.valueAsNumber / 100,
      values: parseValues(values.value),
    };
    if (item.value) {
      request.item = item.value;
      request.basket = basket.value || null;
      request.separator = separator.value || null;
    }
    return submitJob(`datasets/${name}/associations`, request);
  }
  return ui.form(
    "Find associations",
    submit,
    ui.field("Items come from", item, "Every column gives its categories, yeses, gaps and extreme numbers."),
    basketFields,
    h(
      "div.fields",
      ui.field("Fewest rows", minRows, "That a rule must hold in."),
      ui.field("Minimum support, %", minSupport, "Of its rarest item’s rows."),
    ),
    ui.field("What items are worth", values, "Optional, one a line. Rules are then ranked by value."),
  );
}

/** Reads lines such as "caviar = 80". */
function parseValues(text) {
  function entry(line) {
    const [, item, value] = line.match(/^(.+)=\s*(\d*\.?\d+)\s*$/) ?? [];
    if (!item) throw new Error(`Write “${line}” as an item, an equals sign and a number.`);
    return [item.trim(), Number(value)];
  }
  const lines = text.split("\n").filter((line) => line.trim());
  return Object.fromEntries(lines.map(entry));
}

export const associationsPage = resultPage("associations", (search, { dataset, settings }) => {
  const unit = settings.basket ? "basket" : "row";
  const about = [
    `Among ${plural(search.distinct_items, "item")} in ${plural(search.rows, unit)} of `,
    ui.link(`datasets/${dataset}`, dataset),
    ".",
  ];
  return [
    ui.heading(TITLE, about, ui.link(`datasets/${dataset}/associations`, "Search again")),
    ui.warnings(search.warnings),
    search.items.length
      ? rulesCard(search, unit)
      : ui.empty("Nothing beyond chance", "No rare items go together more than chance explains, within these limits."),
  ];
});

function rulesCard({ items, has_more: hasMore }, unit) {
  const hasValues = items[0].value != null;
  const headings = [
    "With",
    "Comes",
    ui.numeric(unit === "row" ? "Rows" : "Baskets"),
    ui.numeric("How often"),
    ui.numeric("Against chance"),
  ];
  const rows = items.map((rule) => [
    ruleText(rule.antecedent.join(" and ")),
    ruleText(rule.consequent.join(" and ")),
    count(rule.rows),
    percent(rule.confidence, 2),
    `${number(rule.lift)}×`,
    ...(hasValues ? [number(rule.value)] : []),
  ]);
  const about = `The most ${hasValues ? "valuable" : "surprising"} first. ${hasMore ? "There are more. " : ""}This shows no cause.`;
  return ui.card(
    plural(items.length, "association"),
    about,
    ui.table(hasValues ? [...headings, ui.numeric("Value")] : headings, rows),
  );
}
