"""Draws the speed-ups of a sweep as SVG: draw_sweep.py RESULTS.json > PICTURE.svg"""

import json
import sys
from dataclasses import fields
from itertools import cycle
from math import ceil, floor, log2
from pathlib import Path

import svg
from contenders import UNEVEN_MODES
from report import PEERS, Result, fastest

WIDTH, LEFT, RIGHT, TOP, BOTTOM, ROW = 720, 44, 690, 32, 252, 16
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")

Curves = dict[str, list[tuple[int, float]]]


def curves_of(results: list[Result]) -> Curves:
    """Sizes and speed-ups for each variant of plenum's, wherever both sides were right."""
    curves: Curves = {}
    for row in sorted(results, key=lambda row: row.size):
        peer = fastest(results, PEERS, row)
        if (
            row.name.startswith("plenum")
            and row.wrong == 0
            and peer
            and row.mode not in UNEVEN_MODES
        ):
            label = f"{row.title}, {row.type}, {row.ranks} ranks"
            curves.setdefault(label, []).append((row.size, peer / row.time_us))
    return curves


def name_size(power: int) -> str:
    unit = min(power // 10, 3)
    return f"{2 ** (power - 10 * unit)} {('B', 'KiB', 'MiB', 'GiB')[unit]}"


def powers_around(values: list[float]) -> range:
    least = floor(log2(min(values)))
    return range(least, max(ceil(log2(max(values))), least + 1) + 1)


def draw(curves: Curves, title: str) -> str:
    points = [point for curve in curves.values() for point in curve]
    across = powers_around([size for size, _ in points])
    up = powers_around([1, *(ratio for _, ratio in points)])

    def x(size: float) -> float:
        return LEFT + (RIGHT - LEFT) * (log2(size) - across[0]) / (len(across) - 1)

    def y(ratio: float) -> float:
        return BOTTOM - (BOTTOM - TOP) * (log2(ratio) - up[0]) / (len(up) - 1)

    parts = [svg.text(LEFT, 16, title)]
    for ratio in (2.0**power for power in up):
        colour = "#333" if ratio == 1 else "#ddd"
        parts.append(svg.line([(LEFT, y(ratio)), (RIGHT, y(ratio))], colour))
        parts.append(svg.text(LEFT - 6, y(ratio) + 4, f"{ratio:g}\N{MULTIPLICATION SIGN}", "end"))
    for power in across[:: ceil(len(across) / 10)]:
        parts.append(svg.text(x(2**power), BOTTOM + ROW, name_size(power), "middle"))

    legend = BOTTOM + ROW + 6
    for (label, curve), colour in zip(curves.items(), cycle(COLOURS)):
        legend += ROW
        places = [(x(size), y(ratio)) for size, ratio in curve]
        parts.append(svg.line(places, colour, 2))
        parts += [svg.dot(*place, colour) for place in [*places, (LEFT, legend - 4)]]
        parts.append(svg.text(LEFT + 10, legend, label))
    return svg.picture(WIDTH, legend + 10, parts)


def main(path: Path) -> None:
    try:
        whole = json.loads(path.read_bytes())
        results = [Result(*(row[key.name] for key in fields(Result))) for row in whole["results"]]
        machine = ", ".join(dict.fromkeys(whole["gpus"])) or f"{whole['cores']} cores"
    except (OSError, ValueError, LookupError, TypeError) as cause:
        sys.exit(f"cannot read {path} ({cause!r}); pass a file from benchmarks/run --json")
    curves = curves_of(results)
    if not curves:
        sys.exit(f"{path} has no size with both plenum's time and a peer's; run without --only")
    peers = " and ".join(peer for peer in PEERS if any(row.name == peer for row in results))
    print(draw(curves, f"Speed-up over {peers} at its best, by message size, on {machine}"))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
