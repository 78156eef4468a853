"""`label-queue`, `discover`, `labels` and `learning-curves`."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from breakeven import Client
from breakeven._base.files import check_output, write_atomically
from breakeven._base.lazy_imports import pl
from breakeven.errors import InvalidInput, quote
from breakeven.shapes import Json
from breakeven.tables.options import ReadOptions
from breakeven.tables.raw import find_column
from breakeven.tables.sources import raw_table
from breakeven.tables.spelling import as_text
from breakeven.tables.table import column_named
from breakeven.tables.write import format_by_name, write_table
from breakeven_service.cli.arguments import answer, source, stated
from breakeven_service.cli.terminal import cell, line, listing, progress_bar, say, table

_STUDY = ("size", "seed", "budget_seconds", "features", "ignore")
_CURVES = (
    "policy",
    "target",
    "positive",
    "costs",
    "prior",
    "budget",
    "label_cost",
    "group",
    "time",
    "weight",
    "chosen",
)
_SHOWN_COLUMNS = 5


def queue(client: Client, arguments: Namespace) -> None:
    _check_is_new(arguments.output)
    with progress_bar() as progress:
        found = client.labelling.queue(
            arguments.name, progress=progress, **source(arguments), **stated(arguments, _STUDY)
        )
    _hand_over(arguments, found, ("probability", "action", "worth"), then=f"--policy {arguments.name}")


def discover(client: Client, arguments: Namespace) -> None:
    _check_is_new(arguments.output)
    request = source(arguments) | stated(arguments, (*_STUDY, "ordinary"))
    with progress_bar() as progress:
        found = client.labelling.discover(labelled=_answers(arguments.labelled), progress=progress, **request)
    _hand_over(arguments, found, ("confident", "group_rows", "density_ratio"), then="--target COLUMN")


def labels(client: Client, arguments: Namespace) -> None:
    request = stated(arguments, ("name", "policy", "target", "add_to")) | {"chosen": not arguments.random}
    answers = _answers(arguments.files)
    dataset = client.labelling.add_labels(arguments.dataset, answers, **request)
    answer(arguments, dataset, lambda made: line(f"{made['name']}: {made['rows']:,} rows, {len(answers):,} new labels"))


def curves(client: Client, arguments: Namespace) -> None:
    request = source(arguments) | stated(arguments, (*_STUDY, *_CURVES))
    if arguments.ratio is not None:
        request["costs"] = {"ratio": arguments.ratio}
    with progress_bar() as progress:
        found = client.labelling.learning_curves(progress=progress, **request)
    answer(arguments, found, _print_curves)


def _check_is_new(output: str | None) -> None:
    if output is not None:
        check_output(path := Path(output), None)
        format_by_name(path)
        if path.is_file():
            raise InvalidInput("invalid_input", f"{quote(output)} exists, and may hold labels. Name another file.")


def _hand_over(arguments: Namespace, found: Json, facts: Sequence[str], *, then: str) -> None:
    items = found["items"]
    names = list(items[0]["record"]) if items else []
    if arguments.output is None or not items:
        header = [*(name.upper().replace("_", " ") for name in ("row", *facts)), *names[:_SHOWN_COLUMNS]]
        rows = [[item["row"], *map(item.get, facts), *[*item["record"].values()][:_SHOWN_COLUMNS]] for item in items]
        answer(arguments, found, lambda _: listing(header, rows, if_none="No row is left to label."))
        return
    columns = {"row": [item["row"] for item in items], "label": pl.Series([None] * len(items), dtype=pl.String)}
    for name in names:
        title = name
        while find_column(title, columns):
            title += " (data)"
        columns[title] = pl.Series([item["record"][name] for item in items], strict=False)
    write_atomically(arguments.output, write_table(pl.DataFrame(columns), format_by_name(Path(arguments.output))))
    advice = f"`breakeven labels {found['dataset']} {arguments.output} --name NEW {then}`"
    answer(arguments, found, lambda _: say(f"Wrote {len(items):,} rows. Fill in the labels, then run {advice}."))


def _answers(files: Sequence[str]) -> dict[int, object]:
    """A later file overrules an earlier one."""
    answers: dict[int, object] = {}
    for file in files:
        columns = raw_table(file, ReadOptions()).columns
        rows, given = (columns[column_named(name, columns, at="/labels")] for name in ("row", "label"))
        for row, label in zip(rows, given, strict=True):
            if label is None or not as_text(label):
                continue
            if not as_text(row).isdecimal():
                raise InvalidInput(
                    "invalid_input", f"{quote(file)} has the row {quote(row)}. Keep the numbers as given."
                )
            answers[int(as_text(row))] = as_text(label)
    return answers


def _print_curves(found: Json) -> None:
    def span(each: Json) -> list[str]:
        return [cell(each["value"]), f"{cell(each['low'])} to {cell(each['high'])}"]

    line(found["summary"])
    line()
    classes, unit = list(found["rows"]), f" ({found['cost_unit']})" if found["cost_unit"] else ""
    of_each = [f"ROWS OF {label}" for label in classes]
    series = [("all classes" if each["varies"] is None else each["varies"], each["points"]) for each in found["curves"]]
    table(
        ("CURVE", *of_each, f"COST PER RECORD{unit}", "95% INTERVAL"),
        (
            [title, *point["rows"].values(), *span(point["cost_per_record"])]
            for title, points in (*series, ("progressive sampling", found["progressive_sampling"]))
            for point in points
        ),
    )
    if found["recommendation"]:
        line()
        table(
            ("PURCHASE", *of_each, f"GAIN PER RECORD{unit}", "95% INTERVAL", "RECORDS TO REPAY"),
            (
                [title, *each["rows"].values(), *span(each["gain_per_record"]), each["break_even_records"]]
                for title, each in (("best mix", found["recommendation"]), ("at random", found["at_random"]))
            ),
        )
