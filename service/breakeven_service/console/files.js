// Choosing a file, and settling what it leaves open.

import { h } from "./dom.js";
import { disclosure, field, select } from "./widgets.js";

const AUTOMATIC = ["", "Work it out"];
const SETTLED_BY_AN_OPTION = /\?(sheet|decimal|date_order|missing|encoding|types)=/;

/** `read(work)` calls `work(file, query)`, and opens the options if its problem names one. */
export function filePicker({ accept, hint, onchange, withTypes = false }) {
  const input = h("input.file", { type: "file", required: true, accept, onchange: () => onchange?.(input.files[0]) });
  const options = {
    sheet: ["Sheet", h("input"), "If the workbook has several."],
    decimal: ["Decimal mark", select([AUTOMATIC, ["point", "Point: 1,234.5"], ["comma", "Comma: 1.234,5"]])],
    date_order: ["Date order", select([AUTOMATIC, ["dmy", "Day first"], ["mdy", "Month first"]])],
    missing: ["Words for a missing value", h("input"), "Such as tbd,-999"],
    encoding: ["Encoding", h("input"), "Such as cp1250"],
    ...(withTypes && { types: ["Column types", h("input"), "Such as branch:category"] }),
  };
  const more = disclosure("How to read the file", h("div.fields", Object.values(options).map((each) => field(...each))));

  async function read(work) {
    const query = Object.fromEntries(Object.entries(options).map(([key, [, control]]) => [key, control.value.trim()]));
    try {
      return await work(input.files[0], query);
    } catch (error) {
      const option = options[error.message.match(SETTLED_BY_AN_OPTION)?.[1]];
      if (option) {
        more.open = true;
        option[1].focus();
        error.message += ` Here, that is “${option[0]}” above.`;
      }
      throw error;
    }
  }
  return { input: field("File", input, hint), options: more, read };
}
