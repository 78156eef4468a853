"""The files in which a person fills in labels. `label-queue` and `discover` write them, and `labels` reads them.

Such a file has the columns `row` and `label`, and then the record's own. This module is slow to import.
"""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from breakeven._base.files import check_output, write_atomically
from breakeven._base.lazy_imports import pl
from breakeven.errors import InvalidInput, clip, quote
from breakeven.shapes import Json
from breakeven.tables.options import ReadOptions
from breakeven.tables.raw import find_column
from breakeven.tables.sources import raw_table
from breakeven.tables.spelling import as_text
from breakeven.tables.table import column_named
from breakeven.tables.write import format_by_name, write_table
from breakeven_service.cli.terminal import print_answer, print_list, print_note

_MAX_PRINTED_RECORD_COLUMNS = 5


def check_new_label_file(output: str | None) -> None:
    """Check, before any work is done, that `output` can be written and would replace no file."""
    if output is None:
        return
    path = Path(output)
    check_output(path, None)
    format_by_name(path)  # refuses an unknown ending
    if path.is_file():
        raise InvalidInput(
            "invalid_input",
            f"{quote(output)} exists, and may hold labels.",
            remedy="Name another file.",
            parts={"file": clip(output)},
        )


def output_picked_rows(arguments: Namespace, answer: Json, *, measures: Sequence[str], labels_options: str) -> None:
    """Write the rows that a study picked to `--output`, or else print them.

    `measures` are the fields of a picked row that are printed beside it. `labels_options` end the `breakeven labels`
    command that is suggested as the next step.
    """
    picked_rows = answer["items"]
    if arguments.output is None or not picked_rows:
        print_answer(arguments, answer, lambda _: _print_picked_rows(picked_rows, measures))
        return
    _write_label_file(arguments.output, picked_rows)
    next_command = f"breakeven labels {answer['dataset']} {arguments.output} --name NEW {labels_options}"
    note = f"Wrote {len(picked_rows):,} rows. Fill in the labels, then run `{next_command}`."
    print_answer(arguments, answer, lambda _: print_note(note))


def read_label_files(files: Sequence[str]) -> dict[int, str]:
    """The labels that were filled in, by row number. A later file overrules an earlier one."""
    labels_by_row = {}
    for file in files:
        columns = raw_table(file, ReadOptions()).columns
        row_numbers = columns[column_named("row", columns, at="/labels")]
        labels = columns[column_named("label", columns, at="/labels")]
        for row, label in zip(row_numbers, labels, strict=True):
            if label is None or not as_text(label):
                continue
            if not as_text(row).isdecimal():
                raise InvalidInput(
                    "invalid_input",
                    f"{quote(file)} has the row {quote(row)}.",
                    remedy="Keep the numbers as given.",
                    parts={"file": clip(file), "value": clip(as_text(row))},
                )
            labels_by_row[int(as_text(row))] = as_text(label)
    return labels_by_row


def _print_picked_rows(picked_rows: list[Json], measures: Sequence[str]) -> None:
    record_columns = []
    if picked_rows:
        record_columns = list(picked_rows[0]["record"])[:_MAX_PRINTED_RECORD_COLUMNS]
    header = ["ROW", *(name.upper().replace("_", " ") for name in measures), *record_columns]
    rows = []
    for picked in picked_rows:
        measure_values = [picked.get(name) for name in measures]
        record_values = [picked["record"][name] for name in record_columns]
        rows.append([picked["row"], *measure_values, *record_values])
    print_list(header, rows, if_empty="No row is left to label.")


def _write_label_file(output: str, picked_rows: list[Json]) -> None:
    columns = {
        "row": pl.Series([picked["row"] for picked in picked_rows]),
        "label": pl.Series([None] * len(picked_rows), dtype=pl.String),
    }
    for name in picked_rows[0]["record"]:
        title = name
        while find_column(title, columns):  # the records may have a `row` or a `label` of their own
            title += " (data)"
        columns[title] = pl.Series([picked["record"][name] for picked in picked_rows], strict=False)
    write_atomically(output, write_table(pl.DataFrame(columns), format_by_name(Path(output))))
