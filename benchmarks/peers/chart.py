"""The headline medians as bars, in an SVG with no background and with colours that show on white and on black."""

from html import escape

from benchmarks.figures import Spread
from benchmarks.peers import report

PANELS = (
    ("cache", report.CPU),
    ("cache", report.HELD),
    ("events", report.CPU_PER_EVENT),
    ("parents", report.CPU_PER_PARENT),
    ("parents", report.TIME),
    ("parents", report.PEAK),
)
COLUMNS, WIDTH, ROW, LABEL, LONGEST = 2, 400, 20, 96, 240
GREY, BLUE = "#747d88", "#2f81f7"


def chart(results: report.Results, titles: dict[str, str]) -> str:
    panels = [(work, figure) for work, figure in PANELS if work in results]
    height = ROW * (max(map(len, results.values())) + 2)
    size = WIDTH * min(COLUMNS, len(panels)), height * -(-len(panels) // COLUMNS)
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{size[0]}" height="{size[1]}" '
        f'viewBox="0 0 {size[0]} {size[1]}" font-family="sans-serif" font-size="13" fill="{GREY}" role="img">',
        "<title>The kit beside its peers: medians, where shorter is better</title>",
    ]
    for index, (work, figure) in enumerate(panels):
        medians = {name: Spread.of(report.values(runs, figure)).median for name, runs in results[work].items()}
        lines.append(f'<g transform="translate({index % COLUMNS * WIDTH} {index // COLUMNS * height})">')
        lines.append(f'<text x="4" y="16" font-weight="bold">{escape(f"{titles[work]}: {figure}")}</text>')
        lines += [*_bars(medians), "</g>"]
    return "\n".join([*lines, "</svg>\n"])


def _bars(medians: dict[str, float]) -> list[str]:
    bars, most = [], max(medians.values())
    for row, name in enumerate(sorted(medians, key=medians.__getitem__), start=1):
        length = max(1, round(LONGEST * medians[name] / most)) if most > 0 else 1
        style = f' fill="{BLUE}" font-weight="bold"' if name in ("kit", "operator") else ""
        bars.append(
            f'<g transform="translate({LABEL} {row * ROW + 6})"{style}>'
            f'<text x="-6" y="12" text-anchor="end">{name}</text><rect width="{length}" height="14"/>'
            f'<text x="{length + 6}" y="12">{report.number(medians[name])}</text></g>'
        )
    return bars
