"""Runs contenders one after another, and collects what they report."""

import sys
from dataclasses import dataclass, field
from pathlib import Path

import contenders
from contenders import Contender, Job
from report import Result

Run = tuple[Contender, Job]


@dataclass
class Measurement:
    """The results of some runs, and a record of each run."""

    results: list[Result] = field(default_factory=list)
    records: list[dict[str, str | int]] = field(default_factory=list)
    interrupted: bool = False

    @property
    def is_sound(self) -> bool:
        """Whether plenum finished every run, with right results."""
        ours = [record for record in self.records if str(record["name"]).startswith("plenum")]
        wrong = any(row.wrong for row in self.results if row.name.startswith("plenum"))
        return not (wrong or self.interrupted or any("failure" in record for record in ours))

    def add(self, contender: Contender, job: Job, workers: Path) -> None:
        title = f"{contender.name} ({contender.setting}), {job.ranks} ranks, {job.type}"
        print(title, end=" ", file=sys.stderr, flush=True)
        notes: dict[str, str] = {}
        try:
            for kind, *words in contenders.run(contender, job, workers):
                if kind == "result":
                    collective, mode, size, time, wrong = words
                    who = (contender.name, contender.setting, collective, mode, job.ranks, job.type)
                    self.results.append(Result(*who, int(size), float(time), int(wrong)))
                    print(".", end="", file=sys.stderr, flush=True)
                elif kind == "start-up":
                    notes |= {"start_up_ms": words[0], "gpu_mib_a_rank": words[1]}
                elif kind == "version":
                    notes["version"] = words[0]
        except contenders.WorkerError as failure:
            notes["failure"] = str(failure)
        except KeyboardInterrupt:
            notes["failure"] = "was interrupted"
            self.interrupted = True
        print("", *(f"{name}: {note};" for name, note in notes.items()), file=sys.stderr)
        names = {"name": contender.name, "setting": contender.setting}
        names |= {"placement": job.placement + (" under MPS" if job.under_mps else "")}
        self.records.append({**names, "ranks": job.ranks, "type": job.type, **notes})


def measure(runs: list[Run], workers: Path) -> Measurement:
    """After an interruption it has the results so far."""
    found = Measurement()
    for number, (contender, job) in enumerate(runs, 1):
        print(f"[{number}/{len(runs)}] ", end="", file=sys.stderr)
        found.add(contender, job, workers)
        if found.interrupted:
            break
    return found


def times_of(contender: Contender, job: Job, workers: Path) -> dict[int, float]:
    """The time of each size, for a job with one collective and mode. Raises if any is wrong."""
    found = Measurement()
    found.add(contender, job, workers)
    if found.interrupted:
        raise contenders.WorkerError("interrupted")
    if not found.is_sound:
        raise contenders.WorkerError(f"{contender.name} failed; benchmarks/run --check says more")
    return {row.size: row.time_us for row in found.results}
