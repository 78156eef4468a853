from argparse import Namespace

from breakeven import Client
from breakeven.client.strategies import ComparisonFields
from breakeven.shapes import Json
from breakeven_service.cli.arguments import answer, fields, reading, rows
from breakeven_service.cli.models import print_version
from breakeven_service.cli.terminal import cell, line, listing, print_json, say, table
from breakeven_service.cli.train import name_of, watching


def show_all(client: Client, arguments: Namespace) -> None:
    def row(each: Json) -> list[object]:
        return [each["name"], each["family"], "yes" if each["holds_training_rows"] else None, each["summary"]]

    header = ("STRATEGY", "FAMILY", "HOLDS ROWS", "WHAT IT DOES")
    answer(arguments, client.strategies.all(), lambda found: table(header, map(row, found)))


def show(client: Client, arguments: Namespace) -> None:
    def in_words(strategy: Json) -> None:
        line(f"{strategy['name']}: {strategy['summary']}")
        if strategy["holds_training_rows"]:
            line("Its models, and their exports, may hold encoded training rows.")
        options = [
            (key, own["default"], _allowed(own), own.get("description")) for key, own in strategy["options"].items()
        ]
        listing(("OPTION", "DEFAULT", "ALLOWED", "MEANING"), options, if_none="It has no options.")

    answer(arguments, client.strategies.get(arguments.name), in_words)


def compare(client: Client, arguments: Namespace) -> None:
    request = fields(arguments, ComparisonFields)
    if arguments.ratio is not None:
        request["costs"] = {"ratio": arguments.ratio}
    dataset = arguments.dataset or name_of(arguments.file, remedy="Name a file, or a dataset with --dataset.")
    job = client.strategies.start_comparison(rows(arguments), dataset=dataset, read=reading(arguments), **request)
    if arguments.no_wait:
        answer(arguments, job, lambda job: line(job["id"]))
        return
    with watching() as progress:
        result = client.strategies.comparison(job["id"], progress=progress)
    if arguments.train is None:
        answer(arguments, result, _print_ranking)
        say(f"To train the winner: breakeven strategies train {result['id']} --model NAME")
        return
    if not arguments.json:
        answer(arguments, result, _print_ranking)
        line()
    with watching() as progress:
        version = client.strategies.train(result["id"], arguments.train, progress=progress)
    if arguments.json:
        print_json(result | {"version": version})
    else:
        answer(arguments, version, print_version)


def ranking(client: Client, arguments: Namespace) -> None:
    with watching() as progress:
        result = client.strategies.comparison(arguments.id, progress=progress)
    answer(arguments, result, _print_ranking)


def train(client: Client, arguments: Namespace) -> None:
    with watching() as progress:
        version = client.strategies.train(arguments.id, arguments.model, strategy=arguments.strategy, progress=progress)
    answer(arguments, version, print_version)


def _allowed(schema: Json) -> str:
    if "anyOf" in schema:
        return " or ".join(_allowed(each) for each in schema["anyOf"] if each.get("type") != "null")
    if "maximum" in schema:
        return f"{schema.get('minimum', 'over ' + cell(schema.get('exclusiveMinimum')))} to {schema['maximum']:g}"
    return ", ".join(schema.get("enum", ["text"]))


def _print_ranking(result: Json) -> None:
    """Where no constant action costs anything there are no savings, and it shows costs."""
    has_savings = result["ranking"][0]["savings"] is not None
    style = ".1%" if has_savings else ".4g"

    def row(each: Json) -> list[object]:
        gap = each["gap"] or each["extra_cost_per_record"]
        behind = f"{gap['value']:{style}} ± {gap['high'] - gap['value']:{style}}" + " (noise)" * each["within_noise"]
        own = (
            f"{each['savings']:.1%} ± {each['high'] - each['savings']:.1%}" if has_savings else each["cost_per_record"]
        )
        uncorrected = each["uncorrected_savings" if has_savings else "uncorrected_cost_per_record"]
        times = f"{each['fit_seconds']:.1f}", f"{each['score_microseconds']:.2f}"
        is_winner = each["strategy"] == result["winner"]
        return [
            each["strategy"],
            own,
            None if is_winner else behind,
            f"{uncorrected:{style}}",
            f"{each['auc']:.3f}",
            *times,
        ]

    first = "SAVINGS" if has_savings else "COST"
    table(("STRATEGY", first, "BEHIND BY", "UNCORRECTED", "AUC", "FIT S", "SCORE µS"), map(row, result["ranking"]))
    line()
    line(result["summary"])
    reasons: dict[str, list[str]] = {}
    for each in result["unranked"]:
        reasons.setdefault(each["detail"], []).append(each["strategy"])
    for detail, names in reasons.items():
        line(f"Not ranked: {', '.join(names)}. {detail}")
