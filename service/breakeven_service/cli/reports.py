"""The text of the answers that more than one command prints."""

from collections import defaultdict

from breakeven.shapes import Job, Json, Version
from breakeven_service.cli.terminal import format_interval, format_percent, format_value, print_line, print_table

VERSION_METRICS = ("auc", "average_precision", "log_loss", "brier")
# The measures of a policy's performance that are shares, and so are printed as percentages.
SHARE_MEASURES = ("savings", "precision", "recall", "false_positive_rate")
_MAX_COMBINATIONS_SHOWN = 5


def print_job_id(job: Job) -> None:
    print_line(job["id"])


def print_version(version: Version) -> None:
    """Print what a version was trained on, and its metrics on held-out rows."""
    print_line(f"Model {version['model']}, version {version['version']}")
    strategy = version["strategy"]
    if version.get("holds_training_rows"):
        strategy += ", whose model holds encoded training rows"
    facts = [
        ("dataset", f"{format_value(version['settings'].get('dataset'))}, {version['rows']:,} rows"),
        ("event to catch", f"{version['positive']}, in {format_percent(version['training_prior'])} of the rows"),
        ("features", ", ".join(f"{feature['name']} ({feature['type']})" for feature in version["features"])),
        *_derived_facts(version),
        ("strategy", strategy),
        *_monotone_facts(version),
        *_history_facts(version),
    ]
    print_table(None, facts)
    print_line()
    history = version.get("history")
    if history and history["features"]:
        print_table(["FEATURES FROM HISTORY"], [[feature["name"]] for feature in history["features"]])
        print_line()
    print_line(version["validation"]["reason"])
    print_line()
    intervals = {name: format_interval(bounds) for name, bounds in version["metric_intervals"].items()}
    rows = [(name, version["metrics"].get(name), intervals.get(name)) for name in VERSION_METRICS]
    print_table(("ON HELD-OUT ROWS", "VALUE", "95% INTERVAL"), rows)


def _derived_facts(version: Version) -> list[tuple[str, str]]:
    codes = [code["columns"] for code in version.get("codes", [])]
    combinations = [" x ".join(columns) for columns in codes if len(columns) > 1]
    if len(combinations) > _MAX_COMBINATIONS_SHOWN:
        combinations[_MAX_COMBINATIONS_SHOWN:] = [f"and {len(combinations) - _MAX_COMBINATIONS_SHOWN} more"]
    names_by_title = {
        "read as codes": [columns[0] for columns in codes if len(columns) == 1],
        "combinations": combinations,
        "gaps in days": [f"{gap['start']} to {gap['end']}" for gap in version.get("gaps", [])],
    }
    return [(title, ", ".join(names)) for title, names in names_by_title.items() if names]


def _monotone_facts(version: Version) -> list[tuple[str, str]]:
    directions = version["settings"].get("monotone")
    cost = version.get("monotone_cost")
    if not directions or cost is None:
        return []
    low, high = cost["savings_lost_interval"]
    savings = f"{cost['savings']:.1%} on held-out rows, and {cost['unconstrained_savings']:.1%} without monotone"
    return [
        ("monotone", ", ".join(f"{name} ({direction:+})" for name, direction in directions.items())),
        ("savings", f"{savings}: it costs {100 * low:.1f} to {100 * high:.1f} points, at 95%"),
    ]


def _history_facts(version: Version) -> list[tuple[str, str]]:
    history = version.get("history")
    if not history:
        return []
    delay_days = history["outcome_delay_days"]
    outcomes = (
        "not used, as --outcome-delay-days is not stated"
        if delay_days is None
        else f"count {format_days(delay_days)} after their record"
    )
    low, high = history["savings_added_interval"]
    savings = f"{history['savings']:.1%} on held-out rows, and {history['savings_without_history']:.1%} without history"
    return [
        ("history of", f"{format_keys(history['keys'])}, in the order of {history['time']}"),
        ("history sums", ", ".join(["records", *history["amounts"]])),
        ("half-lives", ", ".join(map(format_days, history["half_lives_days"]))),
        ("past outcomes", outcomes),
        ("savings", f"{savings}: it adds {100 * low:.1f} to {100 * high:.1f} points, at 95%"),
    ]


def format_days(days: float) -> str:
    """A number of days in the largest unit that fits, such as "4 hours"."""
    lengths = {"day": days, "hour": days * 24, "minute": days * 1440, "second": days * 86_400}
    unit = next((unit for unit, length in lengths.items() if length > 0.999), "second")
    count = f"{lengths[unit]:.4g}"
    return f"{count} {unit}" if count == "1" else f"{count} {unit}s"


def format_keys(keys: list[str | list[str]]) -> str:
    """A history's keys, as `--history-keys` takes them."""
    return ", ".join(key if isinstance(key, str) else "+".join(key) for key in keys)


def format_performance(performance: Json) -> dict[str, str]:
    """The measures of a policy's performance as text, each under the title of its row in a table."""
    values = {"cost per record": format_value(performance["cost_per_record"])}
    for name in SHARE_MEASURES:
        values[name.replace("_", " ")] = format_percent(performance[name])
    for action, rate in performance["action_rates"].items():
        values[f"rate of {action}"] = format_percent(rate)
    return values


def print_ranking(comparison: Json) -> None:
    """Print a comparison's table and summary, and why any strategy was not ranked.

    Where a constant action costs nothing there are no savings, and the table shows costs in their place.
    """
    has_savings = comparison["ranking"][0]["savings"] is not None
    measure = "SAVINGS" if has_savings else "COST"
    rows = [_ranking_row(entry, comparison["winner"], has_savings=has_savings) for entry in comparison["ranking"]]
    print_table(("STRATEGY", measure, "BEHIND BY", "UNCORRECTED", "AUC", "FIT S", "SCORE µS"), rows)
    print_line()
    print_line(comparison["summary"])

    strategies_by_reason = defaultdict(list)
    for entry in comparison["unranked"]:
        strategies_by_reason[entry["detail"]].append(entry["strategy"])
    for reason, strategies in strategies_by_reason.items():
        print_line(f"Not ranked: {', '.join(strategies)}. {reason}")


def _ranking_row(entry: Json, winner: str, *, has_savings: bool) -> list[object]:
    if has_savings:
        number_format = ".1%"
        measure = f"{entry['savings']:.1%} ± {entry['high'] - entry['savings']:.1%}"
        uncorrected = entry["uncorrected_savings"]
    else:
        number_format = ".4g"
        measure = format_value(entry["cost_per_record"])
        uncorrected = entry["uncorrected_cost_per_record"]

    behind_by = None
    if entry["strategy"] != winner:
        gap = entry["extra_cost_per_record"] if entry["gap"] is None else entry["gap"]
        behind_by = f"{gap['value']:{number_format}} ± {gap['high'] - gap['value']:{number_format}}"
        if entry["within_noise"]:
            behind_by += " (noise)"

    return [
        entry["strategy"],
        measure,
        behind_by,
        f"{uncorrected:{number_format}}",
        f"{entry['auc']:.3f}",
        f"{entry['fit_seconds']:.1f}",
        f"{entry['score_microseconds']:.2f}",
    ]
