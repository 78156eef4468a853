"""Results as Markdown."""

from collections.abc import Iterable, Sequence
from statistics import median


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The first column is a label, and the others hold figures."""
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def figure(value: float) -> str:
    """Three significant digits, which is more than the timings repeat to."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:#.3g}"


def with_spread(values: Sequence[float]) -> str:
    """The median of the repeats, and half their range as a share of it."""
    middle = median(values)
    return f"{figure(middle)} ±{(max(values) - min(values)) / 2 / middle:.0%}"


def against(shown: str, target: str, *, met: bool) -> str:
    return f"{shown} ({target})" if met else f"{shown} (**misses** {target})"


def at_least(ratio: float, target: int) -> str:
    return against(f"{ratio:.2f}x", f"target {target}x", met=ratio >= target)


def under(value: float, limit: int, unit: str) -> str:
    return against(f"{figure(value)}{unit}", f"limit {limit}{unit}", met=value < limit)


def grid(corner: str, cells: Iterable[tuple[str, str, str]]) -> str:
    """Lay out (row, column, text), with rows and columns in the order of first mention."""
    texts = {(row, column): text for row, column, text in cells}
    rows, columns = (dict.fromkeys(labels) for labels in zip(*texts, strict=True))
    return table([corner, *columns], ([row, *(texts.get((row, c), "") for c in columns)] for row in rows))


def rates(measured: Iterable[dict]) -> str:
    """The table of what `load.compare` returns."""
    cells = (
        (m["contender"], f"{m['size']:,} as {m['format']}", with_spread(m["records_per_second"])) for m in measured
    )
    return grid("records a second", cells)
