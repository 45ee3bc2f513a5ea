"""Draws the calls and steps of a trace as SVG: draw_trace.py TRACE.json > PICTURE.svg"""

import json
import sys
from pathlib import Path

from svg import picture, text

WIDTH, MARGIN, ROW, BAR = 860, 60, 46, 18
COLOURS = {"wait": "#f2b8a2", "reduce": "#9fd0a6", "copy": "#d9cf8f"}
CALL_COLOUR = "#a9c4eb"


def draw(trace: Path) -> str:
    events = [each for each in json.loads(trace.read_text()) if each["ph"] == "X"]
    if not events:
        sys.exit(f"{trace} has no calls")
    ranks = sorted({each["pid"] for each in events})
    first = min(each["ts"] for each in events)
    length = max(each["ts"] + each["dur"] for each in events) - first
    scale = (WIDTH - MARGIN - 10) / length
    height = ROW * len(ranks) + 30

    parts = [text(6, ROW * row + 30, f"rank {pid % 65536}") for row, pid in enumerate(ranks)]
    for each in events:
        kind = each["name"].split()[0]
        x, width = MARGIN + (each["ts"] - first) * scale, each["dur"] * scale
        y = ROW * ranks.index(each["pid"]) + 8 + (BAR if kind in COLOURS else 0)
        parts.append(
            f'<rect x="{x:.1f}" y="{y}" width="{width:.1f}" height="{BAR - 1}" '
            f'fill="{COLOURS.get(kind, CALL_COLOUR)}" stroke="white" stroke-width="0.5"/>'
        )
        if width > 6.5 * len(each["name"]):
            parts.append(text(x + 3, y + 13, each["name"]))
    for fifth in range(5):
        microseconds = length * fifth / 5
        parts.append(
            text(MARGIN + microseconds * scale, height - 8, f"| {microseconds / 1000:.1f} ms")
        )
    return picture(WIDTH, height, parts)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    print(draw(Path(sys.argv[1])))
