// The labelling sheet: one record at a time, with a key for each label.

import { download, fill, h } from "../dom.js";
import { count, plural } from "../format.js";
import { currentVisit } from "../navigation.js";
import * as ui from "../widgets.js";

const ROWS_IN_OVERVIEW = 12;
const NOT_STORED = "This browser refuses to store the answers. Save or download them before you close the tab.";
const CANNOT_TELL = { label: null, text: "Cannot tell", key: "X" };

/**
 * The `record` card, which asks about each of `items` in turn, and the `overview` card of the answers.
 *
 * `choices()` gives the labels on offer, as {label, text}. `describe(item)` gives what is said under a record.
 * `canAddLabels` lets the user type new ones.
 */
export function sheet({ items, answers, choices, describe, canAddLabels = false }) {
  const record = h("section.card.record", { tabindex: -1 });
  const overview = h("div.stack");
  const end = items.length; // the position after the last item
  let position = end;

  /** The first item from `start` on that has no answer; or else the first of all that has none; or else the end. */
  function nextUnanswered(start) {
    const labelsByRow = answers.byRow();
    const unanswered = [...items.keys()].filter((index) => !(items[index].row in labelsByRow));
    return unanswered.find((index) => index >= start) ?? unanswered[0] ?? end;
  }

  function show(newPosition) {
    position = Math.min(newPosition, end);
    const labelsByRow = answers.byRow();
    const answered = items.filter((item) => item.row in labelsByRow).length;
    const hadFocus = record.contains(document.activeElement) || overview.contains(document.activeElement);
    const item = items[position];
    fill(
      record,
      h("progress", { value: answered, max: items.length || 1, "aria-label": "Answered" }),
      h("p.hint", { role: "status" }, `${count(answered)} of ${count(items.length)} answered`),
      !answers.areStored() && ui.notice("bad", NOT_STORED),
      item ? question(item, labelsByRow[item.row]) : ending(answered),
      moveButtons(),
    );
    fill(overview, overviewTable(labelsByRow));
    if (hadFocus) record.focus({ preventScroll: true });
  }

  function answer(label) {
    if (position === end) return;
    answers.set(items[position].row, label);
    show(nextUnanswered(position + 1));
  }

  const goBack = () => show(Math.max(position - 1, 0));
  const goOn = () => show(position + 1);

  function question(item, givenLabel) {
    const buttons = withKeys(choices()).map(({ label, text, key }) =>
      ui.button([key && h("kbd", { "aria-hidden": "true" }, key), text], () => answer(label), {
        "aria-pressed": String(label === givenLabel),
      }),
    );
    const cells = Object.entries(item.record).map(([name, value]) =>
      h("div", h("dt", name), h("dd", formatCell(value))),
    );
    return [
      h("h2", `Row ${item.row}`),
      h("div.row.choices", buttons),
      canAddLabels && newLabelForm(answer),
      h("dl.cells", cells),
      describe && h("p.hint", describe(item)),
    ];
  }

  function ending(answered) {
    return h("h2", answered === items.length ? "Every row is answered" : "That was the last row");
  }

  function moveButtons() {
    return h(
      "div.row",
      ui.button("← Back", goBack, { disabled: position === 0 }),
      position < end && ui.button("Next →", goOn),
    );
  }

  /** The rows around the current one, with their answers. */
  function overviewTable(labelsByRow) {
    const first = Math.max(Math.min(position - ROWS_IN_OVERVIEW / 2, items.length - ROWS_IN_OVERVIEW), 0);
    const texts = new Map(choices().map(({ label, text }) => [label, text])).set(null, "cannot tell");
    const rows = items.slice(first, first + ROWS_IN_OVERVIEW).map((item, offset) => {
      const index = first + offset;
      const label = labelsByRow[item.row];
      const link = ui.button(`Row ${item.row}`, () => show(index), {
        class: "quiet",
        "aria-current": index === position && "true",
      });
      return [link, label === undefined ? "–" : (texts.get(label) ?? label)];
    });
    return ui.table(["In this batch", "Answer"], rows);
  }

  function onKey(event) {
    if (event.repeat || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
    const choice = withKeys(choices()).find(({ key }) => key === event.key.toUpperCase());
    if (choice) answer(choice.label);
    else if (event.key === "ArrowLeft") goBack();
    else if (event.key === "ArrowRight") goOn();
    else if (event.key.toLowerCase() === "n" && canAddLabels) record.querySelector("input")?.focus();
    else return;
    event.preventDefault();
  }

  addEventListener("keydown", onKey, { signal: currentVisit() });
  addEventListener("storage", () => show(position), { signal: currentVisit() }); // another tab gave an answer
  show(nextUnanswered(0));
  const hint =
    "Each answer is kept in this browser as you give it. Press a button’s key to answer, and ← or → to move.";
  return {
    record,
    overview: ui.card(
      "Answers",
      hint,
      overview,
      downloadAndForget(answers, () => show(0)),
    ),
  };
}

/** Gives the first nine choices a key. Labels that are digits are their own keys, so that pressing 1 never answers 0. */
function withKeys(choices) {
  const areDigits = choices.every(({ label }) => /^\d$/.test(label));
  function keyOf(label, index) {
    if (areDigits) return label;
    return index < 9 ? String(index + 1) : null;
  }
  return [...choices.map((choice, index) => ({ ...choice, key: keyOf(choice.label, index) })), CANNOT_TELL];
}

function formatCell(value) {
  if (typeof value === "number" && !Number.isInteger(value)) return Number(value.toPrecision(9));
  return value ?? "–";
}

function newLabelForm(answer) {
  const name = h("input", {
    required: true,
    maxlength: 100,
    pattern: ".*\\S.*",
    "aria-label": "A new label",
    placeholder: "A new label (N)",
  });
  function onsubmit(event) {
    event.preventDefault();
    answer(name.value.trim());
  }
  return h("form.naming", { onsubmit }, name, h("button", "Add"));
}

// As in `breakeven.tables.escaping`, whose reader takes the ' off again.
const NEEDS_ESCAPE = /^'*(\s*[=@]|[\t\r]|\s*[-+].*[^0-9.,eE+-]|\s*[-+].*[0-9.][-+])/s;

/** Quoted, and with a ' before what a spreadsheet would run as a formula. */
function csvCell(text) {
  const escaped = NEEDS_ESCAPE.test(text) ? `'${text}` : text;
  return `"${escaped.replaceAll('"', '""')}"`;
}

function downloadAndForget(answers, onForgotten) {
  function downloadLabels() {
    const lines = answers.labelled().map(({ row, label }) => `${row},${csvCell(label)}\n`);
    download(new Blob(["row,label\n", ...lines]), "labels.csv");
  }
  function forget() {
    const answerCount = plural(answers.all().length, "answer");
    if (!confirm(`Forget ${answerCount} about this dataset? Datasets made from them stay.`)) return;
    answers.forget();
    onForgotten();
  }
  return h(
    "div.row",
    ui.button("Download the labels", downloadLabels, { class: "quiet" }),
    ui.button("Forget them", forget, { class: "quiet" }),
  );
}
