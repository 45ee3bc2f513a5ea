"""Measures the values of a tuning file."""

import math
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import geometric_mean

from contenders import Contender, Job
from measurement import times_of
from model import Link

VERSION = "version = 1"
LANE_BYTES = {
    "packet_lane_bytes": [256, 512, 1024, 2048, 4096],
    "direct_lane_bytes": [2048, 4096, 8192, 16384, 65536],
}
LINK_SIZES = [8, 1 << 20, 1 << 22, 1 << 24]
LEAST_GAIN = 1.03  # anything less may be noise


def key_of(line: str) -> str:
    return line.partition("#")[0].partition("=")[0].strip().lower()


def merged(lines: list[str], values: dict[str, int]) -> str:
    """A tuning file with `values`, and all else that `lines` hold."""
    kept = [line for line in lines if key_of(line) not in values]
    return "\n".join([*kept, *(f"{key} = {value}" for key, value in values.items()), ""])


def existing_lines(path: Path) -> list[str]:
    text = path.read_text(encoding="utf-8-sig") if path.exists() else ""
    lines = text.splitlines() if text.strip() else ["# made by benchmarks/run --tune", VERSION]
    first = next(filter(key_of, lines), "").partition("#")[0]
    if "".join(first.lower().split()) != "version=1":
        raise ValueError(f"{path} is no tuning file of version 1; name another")
    return lines


def crossover(packets: dict[int, float], direct: dict[int, float]) -> int:
    """The limit for packets that makes the product of all times least."""

    def cost(limit: int) -> float:
        return sum(math.log((packets if size <= limit else direct)[size]) for size in packets)

    return min([0, *packets], key=cost)


@dataclass(frozen=True)
class Trial:
    """One of plenum's contenders, to be timed under several tunings."""

    contender: Contender
    job: Job
    workers: Path

    def times(
        self, values: dict[str, int], algorithm: str = "automatic", sizes: Iterable[int] = ()
    ) -> dict[int, float]:
        job = replace(self.job, algorithm=algorithm, sizes=list(sizes) or self.job.sizes)
        with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
            print(merged([VERSION], values), file=file, flush=True)
            environment = self.contender.environment | {"PLENUM_TUNING": file.name}
            return times_of(replace(self.contender, environment=environment), job, self.workers)

    def best_lanes(self, key: str, algorithm: str, sizes: list[int]) -> dict[str, int]:
        """Nothing, unless some value beats the built-in one."""

        def score(values: dict[str, int]) -> float:
            time = geometric_mean(self.times(values, algorithm, sizes).values())
            return time * (LEAST_GAIN if values else 1)

        candidates = [{key: value} for value in LANE_BYTES[key.rpartition(".")[2]]]
        return min([{}, *candidates], key=score) if sizes else {}

    def link(self) -> Link:
        return Link.fitted(self.times({}, "recursive_doubling", LINK_SIZES))

    def tune(self, fabric: str) -> dict[str, int]:
        island = f"{fabric}.{self.job.ranks}"
        small = [size for size in self.job.sizes if size <= 1 << 20] or self.job.sizes[:1]
        values: dict[str, int] = {}
        if fabric != "host":
            large = [size for size in self.job.sizes if size >= 1 << 16]
            values |= self.best_lanes(f"{island}.packet_lane_bytes", "packets", small)
            values |= self.best_lanes(f"{island}.direct_lane_bytes", "direct", large)
        ways = (self.times(values, algorithm, small) for algorithm in ("packets", "direct"))
        return values | {f"{island}.packet_limit": crossover(*ways)}
