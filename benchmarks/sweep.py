"""Times plenum's collectives beside NCCL or MPI and the hardware's floor."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import contenders
from contenders import COLLECTIVES, ELEMENT_BYTES, Contender, Job
from report import Result, tables

ALGORITHMS = ["automatic", "packets", "direct"]
ALGORITHMS += ["recursive_doubling", "halving_doubling", "ring", "tree", "pairwise"]
MOST_SIZES = 10_000
UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30}


def size(text: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmg]?)(?:i?b)?", text.strip().lower())
    if not match or (value := int(float(match[1]) * UNITS[match[2]])) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is no size; write one like 8, 64K or 1G")
    return value


def count(text: str) -> int:
    if not text.strip().isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is no whole number above 0")
    return int(text)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="benchmarks/run", description=__doc__)
    add = parser.add_argument
    add("-b", "--minbytes", type=size, default="1K", help="the first size (default 1K)")
    add("-e", "--maxbytes", type=size, default="64M", help="the last size (default 64M)")
    steps = parser.add_mutually_exclusive_group().add_argument
    steps("-f", "--stepfactor", type=count, default=4, help="between sizes (default 4)")
    steps("-i", "--stepbytes", type=size, help="between sizes, in place of a factor")
    steps("--sizes", type=size, nargs="+", help="these sizes, in place of a range")
    add("-n", "--iters", type=count, default=0, help="calls in a timed burst (default: by size)")
    add("-c", "--collective", choices=[*COLLECTIVES, "all"], nargs="+", default=["all_reduce"])
    add("--mode", choices=["eager", "graph", "between-kernels", "all"], default="all")
    add("-d", "--datatype", choices=ELEMENT_BYTES, nargs="+", default=["float"])
    add("-g", "--ranks", type=count, nargs="+", default=[2], help="rank counts (default 2)")
    add("--space", choices=["host", "device"], help="default: device, if there is a GPU")
    places = "ranks are threads (default), processes, or processes that act as separate hosts"
    add("--placement", choices=["threads", "processes", "hosts"], default="threads", help=places)
    add("--only", nargs="+", metavar="WORD", help="contenders whose name has one of these words")
    add("--algorithm", choices=ALGORITHMS, default="automatic")
    add("--max-blocks", type=count, default=0, help="thread blocks a rank, for NCCL too")
    add("--patience", type=count, default=60, help="seconds to wait for a result (default 60)")
    add("--json", type=Path, metavar="FILE", help="also write every result here")
    add("--workers", type=Path, required=True, help=argparse.SUPPRESS)
    add("--list-workers", action="store_true", help=argparse.SUPPRESS)
    return parser


def sizes_of(given: argparse.Namespace) -> list[int]:
    if given.sizes:
        return list(given.sizes)
    if given.minbytes > given.maxbytes:
        raise ValueError(f"-b {given.minbytes} is above -e {given.maxbytes}; raise -e")
    if given.stepfactor < 2:
        raise ValueError("-f must be at least 2; for even steps, pass -i")
    sizes = [given.minbytes]
    while len(sizes) <= MOST_SIZES:
        last = sizes[-1]
        following = last + given.stepbytes if given.stepbytes else last * given.stepfactor
        if following > given.maxbytes:
            return sizes
        sizes.append(following)
    raise ValueError(f"that is over {MOST_SIZES} sizes; take larger steps")


def find_gpus() -> list[str]:
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True, check=False)
    names = answer.stdout.splitlines() if answer.returncode == 0 else []
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return names if visible is None else names[: len(re.findall(r"[^,\s]+", visible))]


def plan(given: argparse.Namespace, gpus: list[str]) -> list[tuple[Contender, Job]]:
    on_device = (given.space or ("device" if gpus else "host")) == "device"
    if on_device and not gpus:
        raise ValueError("nvidia-smi shows no GPU; pass --space host")
    if (not on_device or given.placement != "threads") and given.datatype != ["float"]:
        raise ValueError("host ranks and processes are measured with -d float only")
    names = COLLECTIVES if "all" in given.collective else list(dict.fromkeys(given.collective))
    if names != ["all_reduce"] and given.datatype != ["float"]:
        raise ValueError("only all_reduce is measured with other types than -d float")
    runs = []
    for kind in given.datatype:
        each = ELEMENT_BYTES[kind]
        sizes = list(dict.fromkeys(max(each, n - n % each) for n in sizes_of(given)))
        for ranks in given.ranks:
            tuning = (given.algorithm, given.max_blocks, given.iters, given.patience)
            job = Job(ranks, kind, sizes, *tuning, given.placement, given.mode, names)
            field = contenders.on_device(job, len(gpus)) if on_device else contenders.on_host(job)
            runs += [(contender, job) for contender in field if contender.share_of(job)]
    words = [word.lower() for word in given.only or [""]]
    runs = [run for run in runs if any(word in run[0].name.lower() for word in words)]
    if not runs:
        raise ValueError("--only names no contender; try plenum, NCCL, MPI or floor")
    return runs


def measure(contender: Contender, job: Job, workers: Path, results: list[Result]) -> dict[str, str]:
    """Adds the worker's times to `results`, and returns what else it has to say."""
    notes: dict[str, str] = {}
    try:
        for kind, *words in contenders.run(contender, job, workers):
            if kind == "result":
                collective, mode, size, time, wrong = words
                who = (contender.name, contender.setting, collective, mode, job.ranks, job.type)
                results.append(Result(*who, int(size), float(time), int(wrong)))
                print(".", end="", file=sys.stderr, flush=True)
            elif kind == "start-up":
                notes |= {"start_up_ms": words[0], "gpu_mib_a_rank": words[1]}
            elif kind == "version":
                notes["version"] = words[0]
    except contenders.WorkerError as failure:
        notes["failure"] = str(failure)
    return notes


def main() -> int:
    parser = make_parser()
    given = parser.parse_args()
    gpus = find_gpus()
    try:
        runs = plan(given, gpus)
        if given.json:
            given.json.touch()
    except (ValueError, OSError) as mistake:
        parser.error(str(mistake))
    if given.list_workers:
        print(*{contender.worker for contender, _ in runs})
        return 0

    results: list[Result] = []
    records = []
    failed = False
    for number, (contender, job) in enumerate(runs, 1):
        title = f"{contender.name} ({contender.setting}), {job.ranks} ranks, {job.type}"
        print(f"[{number}/{len(runs)}] {title} ", end="", file=sys.stderr, flush=True)
        notes = measure(contender, job, given.workers, results)
        print("", *(f"{name}: {note};" for name, note in notes.items()), file=sys.stderr)
        failed |= "failure" in notes and contender.name.startswith("plenum")
        who = {"name": contender.name, "setting": contender.setting}
        records.append({**who, "ranks": job.ranks, "type": job.type, **notes})

    print(
        f"# {os.cpu_count()} cores; GPUs: {', '.join(gpus) or 'none'}", *tables(results), sep="\n"
    )
    if given.json:
        rows = [{**asdict(row), "algbw": row.algbw, "busbw": row.busbw} for row in results]
        whole = {"cores": os.cpu_count(), "gpus": gpus, "runs": records, "results": rows}
        given.json.write_text(json.dumps(whole, indent=1) + "\n", encoding="utf-8")
    return int(failed or any(row.wrong for row in results if row.name.startswith("plenum")))


if __name__ == "__main__":
    sys.exit(main())
