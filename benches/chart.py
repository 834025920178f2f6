"""Draws the ratios of a benchmark run as a bar chart.

python benches/run.py --json run.json && python benches/chart.py run.json > docs/images/ratios.svg
"""

from __future__ import annotations

import json
import math
import sys
from html import escape
from pathlib import Path

ROW, TOP, LEFT, WIDTH = 19, 52, 112, 720
DOUBLING = 118  # the scale is logarithmic


def x_of(ratio: float) -> float:
    return LEFT + DOUBLING * (math.log2(max(ratio, 0.75)) + 0.45)


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def chart(machine: str, ratios: dict[str, float]) -> str:
    bottom = TOP + ROW * len(ratios)
    parts = [
        f'<rect width="{WIDTH}" height="{bottom + 10}" fill="#fff"/>',
        text(8, 18, f"Times as fast as the fastest peer at its best settings ({machine})"),
    ]
    for mark in (1, 2, 4, 8, 16):
        parts += [f'<path d="M{x_of(mark):.0f} {TOP - 6}V{bottom}" stroke="#ccc"/>']
        parts += [text(x_of(mark), TOP - 10, f"{mark}x", "middle")]
    for row, (case, ratio) in enumerate(ratios.items()):
        y, (start, end) = TOP + ROW * row, sorted([x_of(1), x_of(min(ratio, 20))])
        parts += [f'<rect x="{start:.0f}" y="{y}" width="{end - start:.0f}" height="{ROW - 5}" fill="#2a6f97"/>']
        parts += [text(LEFT, y + 11, case, "end"), text(end + 5, y + 11, f"{ratio:.1f}x")]
    size = f'width="{WIDTH}" height="{bottom + 10}" font-family="sans-serif" font-size="12" fill="#222"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>"])


if __name__ == "__main__":
    run = json.loads(Path(sys.argv[1]).read_text())
    print(chart(run["machine"], {case["case"]: case["ratio"] for case in run["cases"] if case["ratio"]}))
