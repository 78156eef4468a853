// The parts that pages are built from.

import { session } from "./api.js";
import { fill, h, newId } from "./dom.js";

const MAX_FAULTS_SHOWN = 5;

export const link = (path, ...text) => h("a", { href: `#/${path}` }, text);
export const linkButton = (path, text) => h("a.button.primary", { href: `#/${path}` }, text);
export const button = (text, onclick, properties) => h("button", { type: "button", onclick, ...properties }, text);
export const badge = (text, tone = "plain") => h(`span.badge.${tone}`, text);

export function heading(title, about, ...actions) {
  return h("div.heading", h("div", h("h1", title), about && h("p.about", about)), h("div.row", actions));
}

export function card(title, about, ...content) {
  return h("section.card", title && h("h2", title), about && h("p.hint", about), content);
}

/** The card that stands where there is nothing to show. */
export const empty = (title, advice, action) => h("section.card.empty", h("h2", title), h("p", advice), action);

export function notice(tone, ...content) {
  return h(`div.notice.${tone}`, { role: tone === "bad" ? "alert" : "status" }, content);
}

export function bulletList(texts) {
  const items = texts.map((text) => h("li", text));
  return h("ul", items);
}

/** A notice with each of `texts` once, or null if there are none. */
export function warnings(texts) {
  if (texts.length === 0) return null;
  return notice("warn", bulletList([...new Set(texts)]));
}

/** An error's message, and the first few of its faults that the message does not mention. */
export function problem(error) {
  const faults = (error.errors ?? []).map((fault) => fault.detail);
  const unmentioned = faults.filter((detail) => !error.message.includes(detail));
  return notice("bad", error.message, unmentioned.length > 0 && bulletList(unmentioned.slice(0, MAX_FAULTS_SHOWN)));
}

/** A notice that the key lacks a scope, to show in place of a form; or null if it has the scope. */
export function scopeNotice(scope, task) {
  if (session.can(scope)) return null;
  return notice("info", `To ${task}, sign in with a key that has the scope “${scope}”.`);
}

/** A headline figure. */
export function stat(label, value, detail, tone = "plain") {
  return h(`div.stat.${tone}`, h("div.label", label), h("div.value", value), h("div.hint", detail));
}

/** The heading of a table's column of numbers, which is aligned to the right. */
export const numeric = (text) => ({ text, isNumeric: true });

export function table(headings, rows) {
  const columns = headings.map((title) => (typeof title === "string" ? { text: title, isNumeric: false } : title));
  function tableRow(tag, contents) {
    const cells = contents.map((content, index) => h(columns[index].isNumeric ? `${tag}.number` : tag, [content]));
    return h("tr", cells);
  }
  const titles = columns.map((column) => column.text);
  const body = rows.map((row) => tableRow("td", row));
  return h("div.scroll", h("table", h("thead", tableRow("th", titles)), h("tbody", body)));
}

/** A bar chart, of rows of {label, share, text, tone}; `share` is the bar's length, from 0 to 1. */
export function bars(rows) {
  const bar = ({ share, tone = "accent" }) => h(`div.bar.${tone}`, { style: { width: `${100 * share}%` } });
  const cells = rows.map((row) => [h("span", row.label), h("div.track", bar(row)), h("span.number", row.text)]);
  return h("div.bars", cells);
}

export function field(label, control, hint) {
  control.id ||= newId();
  const help = hint && h("div.hint", { id: newId() }, hint);
  if (help) control.setAttribute("aria-describedby", help.id);
  return h("div.field", h("label", { for: control.id }, label), control, help);
}

/** A drop-down list. `options` are [value, text] pairs. */
export function select(options, chosen, properties = {}) {
  return setOptions(h("select", properties), options, chosen);
}

/** The options of a `select`, for things that have a name. */
export const namesAsOptions = (items) => items.map(({ name }) => [name, name]);

export function setOptions(element, options, chosen) {
  const items = options.map(([value, text]) => h("option", { value, selected: value === chosen }, text));
  return fill(element, items);
}

export function nameInput(value = "") {
  const title = "Letters, digits, dots, hyphens and underscores";
  return h("input", { value, title, required: true, pattern: "[A-Za-z0-9][\\w.\\-]*", maxlength: 100 });
}

/** Shows in `output` what `work` answers, or why it failed. */
export async function attempt(output, work) {
  try {
    fill(output, await work());
  } catch (error) {
    fill(output, problem(error));
  }
}

/** A form that runs `submit` once at a time, and shows its answer or its problem underneath. */
export function form(action, submit, ...content) {
  const output = h("div.output");
  const trigger = h("button.primary", action);
  async function onsubmit(event) {
    event.preventDefault();
    if (trigger.ariaBusy === "true") return;
    trigger.ariaBusy = "true";
    await attempt(output, submit);
    trigger.ariaBusy = "false";
  }
  return h("form.stack", { onsubmit }, content, h("div", trigger), output);
}

export const disclosure = (summary, ...content) => h("details", h("summary", summary), h("div.stack", content));
