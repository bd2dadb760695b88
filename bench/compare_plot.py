"""Time against size for every job that ran several sizes, as one SVG file."""

from __future__ import annotations

from html import escape
from math import ceil, floor, log10

from compare_jobs import Curves, size_name

WIDTH, HEIGHT, MARGIN, COLUMNS = 460, 320, 56, 3
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")


def text(x: float, y: float, words: str, anchor: str = "start", colour: str = "black") -> str:
    place = f'x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"'
    return f'<text {place} fill="{colour}">{escape(words)}</text>'


def panel(title: str, curves: dict[str, dict[int, float]]) -> list[str]:
    sizes = sorted({size for curve in curves.values() for size in curve})
    logs = [log10(time_us) for curve in curves.values() for time_us in curve.values()]
    low, high = floor(min(logs)), ceil(max(logs) + 1e-9)

    def x(size: int) -> float:
        return MARGIN + (WIDTH - 1.5 * MARGIN) * log10(size / sizes[0]) / log10(
            sizes[-1] / sizes[0]
        )

    def y(log: float) -> float:
        return HEIGHT - MARGIN - (HEIGHT - 1.8 * MARGIN) * (log - low) / (high - low)

    parts = [text(WIDTH / 2, 22, f"{title} (µs)", "middle")]
    for power in range(low, high + 1):
        parts.append(f'<path d="M{MARGIN} {y(power):.1f}H{x(sizes[-1]):.1f}" stroke="#ddd"/>')
        parts.append(text(MARGIN - 4, y(power) + 4, f"{10.0**power:g}", "end"))
    for size in sizes[:: ceil(len(sizes) / 6)]:
        parts.append(text(x(size), HEIGHT - MARGIN + 16, size_name(size), "middle"))
    for index, (name, curve) in enumerate(curves.items()):
        colour = COLOURS[index % len(COLOURS)]
        points = " ".join(f"{x(size):.1f},{y(log10(curve[size])):.1f}" for size in sorted(curve))
        parts.append(
            f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>'
        )
        parts.append(text(MARGIN + 6, 58 + 14 * index, name, colour=colour))
    return parts


def plot(all_curves: Curves) -> str:
    shown = {
        title: curves
        for title, curves in all_curves.items()
        if len({size for curve in curves.values() for size in curve}) > 1
    }
    width, height = WIDTH * COLUMNS, HEIGHT * max(ceil(len(shown) / COLUMNS), 1)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        'font-family="sans-serif" font-size="12"><rect width="100%" height="100%" fill="white"/>'
    ]
    for index, (title, curves) in enumerate(shown.items()):
        row, column = divmod(index, COLUMNS)
        parts.append(f'<g transform="translate({column * WIDTH} {row * HEIGHT})">')
        parts += [*panel(title, curves), "</g>"]
    return "\n".join([*parts, "</svg>\n"])
