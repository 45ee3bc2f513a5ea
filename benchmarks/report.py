"""The results of a sweep, as tables."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from statistics import geometric_mean

from contenders import ELEMENT_BYTES, SINGLE_CALL_MODES, UNEVEN_MODES, WITH_BLOCKS

PEERS = ("NCCL", "MPI")
GROUP_CALLS = 64
LEGENDS = UNEVEN_MODES | SINGLE_CALL_MODES


@dataclass(frozen=True)
class Result:
    """One contender's time for one size. Bandwidths are in GB/s, as nccl-tests defines them."""

    name: str
    setting: str
    collective: str
    mode: str
    ranks: int
    type: str
    size: int
    time_us: float
    wrong: int

    @property
    def algbw(self) -> float:
        calls = GROUP_CALLS if self.collective == "group" else 1
        return calls * self.size / self.time_us / 1e3

    @property
    def busbw(self) -> float:
        remote = (self.ranks - 1) / self.ranks
        if self.collective in ("all_reduce", "fused", "group", "after", "after_kernel"):
            return self.algbw * 2 * remote
        plain_name = self.collective.removesuffix("_v").removeprefix("grouped_")
        return self.algbw * (remote if plain_name in WITH_BLOCKS else 1)

    @property
    def title(self) -> str:
        return f"{self.name}, {self.collective}, {self.mode}"


def fastest(results: list[Result], names: tuple[str, ...], like: Result) -> float | None:
    """The best right time of `names` for the same work. The floor serves every mode."""
    times = [
        other.time_us
        for other in results
        if other.name in names
        and other.collective == like.collective
        and (other.ranks, other.type, other.size) == (like.ranks, like.type, like.size)
        and (other.mode == like.mode or other.name == "floor")
        and other.wrong == 0
    ]
    return min(times, default=None)


def steepest_cliff(rows: list[Result]) -> str:
    """Where a message takes longest beside a larger one."""
    falls = [
        (small.time_us / large.time_us, small.size, large.size, small.ranks)
        for small in rows
        for large in rows
        if small.size < large.size and (small.ranks, small.type) == (large.ranks, large.type)
    ]
    ratio, size, larger, ranks = max(falls, default=(0, 0, 0, 0))
    if ratio <= 1:
        return "# no message takes longer than a larger one"
    return f"# steepest cliff: {size} B take {ratio:.2f} times as long as {larger} B, {ranks} ranks"


def summary(speed_ups: list[float]) -> str:
    return (
        f"{len(speed_ups)} cells: geometric mean {geometric_mean(speed_ups):.2f},"
        f" least {min(speed_ups):.2f}"
    )


def beside_peer(row: Result, peer: float | None) -> str:
    return f" {peer:10.2f} {peer / row.time_us:9.2f}" if peer else f" {'-':>10} {'-':>9}"


def table_of_times(rows: list[Result], results: list[Result]) -> Iterator[str]:
    """These times are not those of calls back to back, so they give no bandwidth."""
    yield f"# {LEGENDS[rows[0].mode]}"
    yield "# ranks   size (B)  time (us)  #wrong  peer (us)  speed-up"
    for row in rows:
        peer = beside_peer(row, fastest(results, PEERS, row))
        yield f"{row.ranks:7} {row.size:10} {row.time_us:10.2f} {row.wrong:7}{peer}"


def gains_of_after(rows: list[Result], results: list[Result]) -> list[float]:
    """The speed-ups of `after` over plenum's own all-reduce followed by a kernel."""
    return [
        apart / row.time_us
        for row in rows
        if row.collective == "after"
        and (apart := fastest(results, (row.name,), replace(row, collective="after_kernel")))
    ]


def tables(results: list[Result]) -> Iterator[str]:
    """A table for each of plenum's variants, calls and modes, beside the peer and the floor."""
    ours = [result for result in results if result.name.startswith("plenum")]
    for title in dict.fromkeys(result.title for result in ours):
        yield f"\n# {title}"
        rows = [result for result in ours if result.title == title]
        if rows[0].mode in LEGENDS:
            yield from table_of_times(rows, results)
            continue
        yield (
            "# ranks   size (B)      count     type  time (us)  algbw (GB/s)  busbw (GB/s)  #wrong"
            "  peer (us)  speed-up  floor (us)  of floor"
        )
        speed_ups = []
        for row in rows:
            line = (
                f"{row.ranks:7} {row.size:10} {row.size // ELEMENT_BYTES[row.type]:10}"
                f" {row.type:>8} {row.time_us:10.2f} {row.algbw:13.2f} {row.busbw:13.2f}"
                f" {row.wrong:7}"
            )
            if peer := fastest(results, PEERS, row):
                speed_ups.append(peer / row.time_us)
            line += beside_peer(row, peer)
            if floor := fastest(results, ("floor",), row):
                line += f" {floor:11.2f} {floor / row.time_us:9.1%}"
            yield line
        yield steepest_cliff(rows)
        if speed_ups:
            yield f"# speed-up over {summary(speed_ups)}"
        if gains := gains_of_after(rows, results):
            yield f"# speed-up over after_kernel, in {summary(gains)}"
