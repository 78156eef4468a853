"""`evaluate`, `prior` and `outcomes`."""

from argparse import Namespace

from breakeven import Client
from breakeven.shapes import Evaluation, Json, OutcomesReport, PriorEstimate
from breakeven_service.cli.arguments import answer, reading, rows, source, stated
from breakeven_service.cli.terminal import Exit, cell, line, percent, say, table

_SHARES = ("savings", "precision", "recall", "false_positive_rate")


def evaluate(client: Client, arguments: Namespace) -> None:
    request = source(arguments) | stated(arguments, ("target", "version"))
    subject = client.policy(arguments.name) if arguments.version is None else client.model(arguments.name)
    answer(
        arguments, subject.evaluate(**request | ({"decisions": {}} if arguments.decisions else {})), _print_evaluation
    )


def prior(client: Client, arguments: Namespace) -> None:
    if arguments.version is None:
        estimate = client.policy(arguments.name).estimate_prior(
            **source(arguments), window_hours=arguments.window_hours
        )
    else:
        estimate = client.model(arguments.name).estimate_prior(**source(arguments), version=arguments.version)
    answer(arguments, estimate, _print_estimate)


def outcomes(client: Client, arguments: Namespace) -> Exit:
    report = client.policy(arguments.name).report_outcomes(rows(arguments), **reading(arguments))
    answer(arguments, report, _print_outcomes)
    return Exit.PARTLY_DONE if report["unknown"] else Exit.DONE


def performance_rows(performance: Json) -> dict[str, str]:
    return {
        "cost per record": cell(performance["cost_per_record"]),
        **{name.replace("_", " "): percent(performance[name]) for name in _SHARES},
        **{f"rate of {action}": percent(rate) for action, rate in performance["action_rates"].items()},
    }


def _print_evaluation(found: Evaluation) -> None:
    performance = found["performance"]
    line(f"On {found['rows']:,} rows, at a real-world rate of {percent(found['prior'])}.")
    line(f"Savings are against {performance['best_constant_action']} for every record.")
    line()
    spans = {
        name.replace("_", " "): " to ".join(map(percent if name in _SHARES else cell, span))
        for name, span in performance["intervals"].items()
    } | {
        f"rate of {name}": " to ".join(map(percent, span))
        for name, span in performance["action_rate_intervals"].items()
    }
    shown = performance_rows(performance)
    table(("DECISIONS", "VALUE", "95% INTERVAL"), ((name, value, spans.get(name)) for name, value in shown.items()))
    line()
    metrics = [(name, value) for name, value in found["metrics"].items() if name not in _SHARES]
    table(("METRIC", "VALUE"), metrics)


def _print_estimate(found: PriorEstimate) -> None:
    facts = [
        ("real-world rate", f"{percent(found['estimate'])} (95%: {percent(found['low'])} to {percent(found['high'])})"),
        ("suggested prior", found["suggested_prior"]),
        ("records", f"{found['records']:,}"),
        ("a change of rate explains the scores", "yes" if found["fits"] else "no"),
    ]
    table(None, facts)


def _print_outcomes(report: OutcomesReport) -> None:
    table(None, [(name, count) for name, count in report.items() if isinstance(count, int)])
    if report["unknown"]:
        say(f"Some ids have no decision, such as {', '.join(report['unknown_ids'][:5])}.")
