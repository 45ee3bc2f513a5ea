"""Checks the results of every path that this machine has, and writes a report of it."""

import os
import platform
import re
import shutil
import subprocess
from pathlib import Path

import contenders
from contenders import COLLECTIVES, Job
from measurement import Measurement, Run

# Odd lengths that go as packets, directly, and in several pieces.
SIZES = [4, 1004, 70_004, 5_000_004]


def runs(gpus: int, ranks: list[int], sizes: list[int], patience: int) -> list[Run]:
    """plenum's contenders, in every space and placement."""
    found: list[Run] = []
    for placement in ("threads", "processes", "hosts"):
        for count in ranks:
            names = [name for name in COLLECTIVES if name != "group"]
            job = Job(count, "float", sizes, "automatic", 0, 1, patience, placement, "all", names)
            field = contenders.on_host(job) + (contenders.on_device(job, gpus) if gpus else [])
            if gpus and placement == "threads":
                field.append(contenders.Contender("plenum pinned", "device", "pinned"))
            found += [(each, job) for each in field if each.name.startswith("plenum")]
    return found


def output_of(*command: str) -> str:
    if not shutil.which(command[0]):
        return f"no {command[0]}"
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return done.stdout.rstrip() or "unknown"


def describe_machine(gpus: int) -> list[str]:
    commit = output_of("git", "-C", str(Path(__file__).parent), "describe", "--always", "--dirty")
    lines = [f"plenum {commit} on {platform.platform()}, {os.cpu_count()} cores"]
    lines += output_of(os.environ.get("CXX", "c++"), "--version").splitlines()[:1]
    if gpus:
        lines += output_of(os.environ.get("CUDACXX", "nvcc"), "--version").splitlines()[-1:]
        query = "--query-gpu=name,driver_version,compute_cap,compute_mode"
        lines.append(output_of("nvidia-smi", query, "--format=csv,noheader"))
        links = output_of("nvidia-smi", "topo", "-m").split("\n\n")[0]
        lines.append(re.sub(r"\x1b\[\d*m", "", links))  # it underlines even into a pipe
    return lines


def check(all_runs: list[Run], gpus: int, workers: Path) -> bool:
    """Prints the report, and returns whether all is right."""
    lines = describe_machine(gpus)
    failed = 0
    for contender, job in all_runs:
        found = Measurement()
        found.add(contender, job, workers)
        faults = [
            f"{row.collective} of {row.size} B is wrong" for row in found.results if row.wrong
        ]
        faults += [str(record["failure"]) for record in found.records if "failure" in record]
        failed += bool(faults)
        space = contender.worker.partition("_")[0]
        path = f"{space}, {job.ranks} {job.placement}, {contender.variant}"
        lines.append(f"{path}: {len(found.results)} cells; {'; '.join(faults) or 'all right'}")
        if found.interrupted:
            print(*lines, "the other paths are unchecked", sep="\n")
            return False
    print(*lines, f"{failed} of {len(all_runs)} paths failed", sep="\n")
    return failed == 0
