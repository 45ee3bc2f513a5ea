"""Holds the cost model of the all-reduce between hosts against measurements, and extends it."""

import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

PROJECTED_RANKS = [2, 16, 100, 256, 1000, 4096]
PROJECTED_SIZES = [8, 1 << 20, 1 << 28]


@dataclass(frozen=True)
class Schedule:
    """What plenum chooses for a number of ranks and a size."""

    name: str
    rounds: int
    volume: float
    peers: int

    @staticmethod
    def chosen(workers: Path, ranks: int, size: int, round_bytes: int) -> "Schedule":
        command = [str(workers / "schedule"), str(ranks), str(size), str(round_bytes)]
        name, rounds, volume, peers = subprocess.check_output(command, text=True).split()
        return Schedule(name, int(rounds), float(volume), int(peers))


@dataclass(frozen=True)
class Link:
    """The model's two parameters."""

    round_us: float
    bytes_per_us: float

    @staticmethod
    def fitted(times: dict[int, float]) -> "Link":
        """From the times of two ranks, which send their vector once: a tiny one, and large ones."""
        round_us = times[min(times)]
        large = sorted(times)[1:]
        return Link(round_us, median(size / (times[size] - round_us) for size in large))

    @property
    def round_bytes(self) -> int:
        return min(max(round(self.round_us * self.bytes_per_us), 1), 1 << 30)

    def time(self, schedule: Schedule, size: int) -> float:
        return schedule.rounds * self.round_us + schedule.volume * size / self.bytes_per_us


def projection(link: Link, workers: Path) -> Iterator[str]:
    yield "\n# the model alone, with a host for each rank"
    yield "# ranks   size (B)            schedule  rounds  peers  time (us)"
    for ranks in PROJECTED_RANKS:
        for size in PROJECTED_SIZES:
            plan = Schedule.chosen(workers, ranks, size, link.round_bytes)
            yield (
                f"{ranks:7} {size:10} {plan.name:>19} {plan.rounds:7} {plan.peers:6}"
                f" {link.time(plan, size):10.0f}"
            )


def comparison(
    link: Link, measured: dict[int, dict[int, float]], cores: int, workers: Path
) -> Iterator[str]:
    """`measured` ran with `link.round_bytes`. Ranks that outnumber the cores take turns."""
    yield f"# a round takes {link.round_us:.1f} us; a rank moves {link.bytes_per_us / 1e3:.2f} GB/s"
    yield "# ranks   size (B)            schedule  measured (us)  model (us)  error"
    errors = []
    for ranks, times in measured.items():
        for size, time in times.items():
            plan = Schedule.chosen(workers, ranks, size, link.round_bytes)
            predicted = link.time(plan, size) * max(ranks, cores) / max(2, cores)
            errors.append(predicted / time - 1)
            yield (
                f"{ranks:7} {size:10} {plan.name:>19} {time:14.1f} {predicted:11.1f}"
                f" {errors[-1]:+6.0%}"
            )
    near = sum(abs(error) <= 0.3 for error in errors)
    yield f"# {near} of {len(errors)} within 30%; the worst is {max(errors, key=abs):+.0%}"
