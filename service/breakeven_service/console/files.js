// Choosing a file, and the options that say how to read it.

import { h } from "./dom.js";
import { disclosure, field, select } from "./widgets.js";

const AUTOMATIC = ["", "Work it out"];
const OPTIONS_BY_CODE = {
  ambiguous_sheet: "sheet",
  ambiguous_number: "decimal",
  ambiguous_date: "date_order",
  error_cell: "missing",
};

/** The name of the reading option that would mend this problem, if one would. */
function optionThatMends({ code, parts = {} }) {
  if (code === "mixed_column" && "missing" in parts) return "missing";
  if (code === "mixed_column" && "advised_type" in parts) return "types";
  if (code === "ambiguous_date" && "other_value" in parts) return undefined;
  if (code === "unreadable_file" && "encoding" in parts) return "encoding";
  return OPTIONS_BY_CODE[code] ?? parts.option;
}

function readingOptions(withTypes) {
  const options = {
    sheet: { label: "Sheet", control: h("input"), hint: "If the workbook has several." },
    decimal: {
      label: "Decimal mark",
      control: select([AUTOMATIC, ["point", "Point: 1,234.5"], ["comma", "Comma: 1.234,5"]]),
    },
    date_order: { label: "Date order", control: select([AUTOMATIC, ["dmy", "Day first"], ["mdy", "Month first"]]) },
    missing: { label: "Words for a missing value", control: h("input"), hint: "Such as tbd,-999" },
    encoding: { label: "Encoding", control: h("input"), hint: "Such as cp1250" },
    header_row: { label: "Header row", control: h("input"), hint: "Counted from 1; 0 if there is no header." },
    column_names: { label: "Column names", control: h("input"), hint: "If it has no header, such as id,amount" },
    skip_footer: { label: "Rows to leave out at the end", control: h("input"), hint: "Such as notes and totals." },
    delimiter: { label: "Delimiter", control: h("input"), hint: "Such as space, tab or ~" },
    quoting: {
      label: "Quotes inside a cell",
      control: select([AUTOMATIC, ["doubled", 'Doubled: ""'], ["backslash", 'Escaped: \\"'], ["none", "Plain text"]]),
    },
  };
  if (withTypes) options.types = { label: "Column types", control: h("input"), hint: "Such as branch:category,remarks:text" };
  return options;
}

/**
 * A file's `input` and its `options`, to put in a form.
 * `read(work)` calls `work(file, query)`. If an option would mend its problem, that option is shown and named.
 */
export function filePicker({ accept, hint, onchange, withTypes = false }) {
  const input = h("input.file", { type: "file", required: true, accept, onchange: () => onchange?.(input.files[0]) });
  const options = readingOptions(withTypes);
  const fields = Object.values(options).map((option) => field(option.label, option.control, option.hint));
  const details = disclosure("How to read the file", h("div.fields", fields));

  async function read(work) {
    const query = Object.fromEntries(
      Object.entries(options).map(([name, { control }]) => [name, control.value.trim()]),
    );
    try {
      return await work(input.files[0], query);
    } catch (error) {
      const option = options[optionThatMends(error)];
      if (option) {
        details.open = true;
        option.control.focus();
        error.message += ` Here, that is “${option.label}” above.`;
      }
      throw error;
    }
  }
  return { input: field("File", input, hint), options: details, read };
}
