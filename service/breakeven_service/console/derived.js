// What a version derives from its columns: codes, combinations of them, and gaps between dates.

import * as ui from "./widgets.js";

const MAX_COMBINATIONS_SHOWN = 10;

export const gapName = (start, end) => `days from ${start} to ${end}`;

export function derivedCard({ codes, gaps }) {
  const singles = codes.filter(({ columns }) => columns.length === 1).map(({ columns }) => columns[0]);
  const combinations = codes.filter(({ columns }) => columns.length > 1).map(({ columns }) => columns.join(" × "));
  const more = combinations.length - MAX_COMBINATIONS_SHOWN;
  if (more > 0) combinations.splice(MAX_COMBINATIONS_SHOWN, more, `and ${more} more`);
  const rows = [
    ["Read as codes", singles],
    ["Combinations", combinations],
    ["Gaps between dates", gaps.map(({ start, end }) => gapName(start, end))],
  ].filter(([, names]) => names.length > 0);
  if (rows.length === 0) return null;
  return ui.card(
    "Codes and dates",
    "Found in training. Records carry only the columns themselves, and a new code is no error.",
    ui.table(
      ["What", "Columns"],
      rows.map(([what, names]) => [what, names.join(", ")]),
    ),
  );
}
