"""The HTTP rates as an SVG bar chart: a panel for each request size, each with its own linear scale."""

from html import escape

from benchmarks.speed.sections import throughput
from benchmarks.speed.tables import figure

WIDTH = 760
LABEL_WIDTH = 200
BAR_WIDTH = 470
ROW_HEIGHT = 22
OURS = "#0b6bcb"
THEIRS = "#9aa4af"


def svg(result: list[dict]) -> str:
    shapes = []
    y = 6
    for size in throughput.FORMATS:
        rates = throughput.rates_at(result, size)
        title = throughput.title(size)
        if size == max(throughput.FORMATS):
            title += ", against each peer's best JSON batch"
        y += ROW_HEIGHT
        shapes.append(f'<text x="12" y="{y}" font-weight="bold">Records a second: {escape(title)}</text>')
        for contender, rate in sorted(rates.items(), key=lambda item: -item[1]):
            y += ROW_HEIGHT
            shapes.append(_bar(contender, rate, BAR_WIDTH * rate / max(rates.values()), y))
        y += ROW_HEIGHT // 2
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {y + 6}" width="{WIDTH}"'
            ' role="img" font-family="sans-serif" font-size="13" fill="#1c2126">',
            "<title>Records a second over HTTP, on one core</title>",
            '<rect width="100%" height="100%" fill="white"/>',
            *shapes,
            "</svg>\n",
        ]
    )


def _bar(contender: str, rate: float, length: float, y: int) -> str:
    colour = OURS if contender in throughput.TARGETS else THEIRS
    return (
        f'<text x="{LABEL_WIDTH - 8}" y="{y}" text-anchor="end">{escape(contender)}</text>'
        f'<rect x="{LABEL_WIDTH}" y="{y - 13}" width="{length:.1f}" height="17" fill="{colour}"/>'
        f'<text x="{LABEL_WIDTH + length + 6:.1f}" y="{y}">{figure(rate)}</text>'
    )
