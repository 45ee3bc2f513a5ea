"""Times plenum's collectives beside NCCL or MPI and the hardware's floor."""

import argparse
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from dataclasses import asdict, replace
from pathlib import Path

import check
import contenders
import model
import mps
import tune
from contenders import COLLECTIVES, ELEMENT_BYTES, UNEVEN_MODES, Job
from measurement import Run, measure
from report import tables
from tune import Trial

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
    add("-b", "--minbytes", type=size, default="8", help="the first size (default 8)")
    add("-e", "--maxbytes", type=size, default="64M", help="the last size (default 64M)")
    steps = parser.add_mutually_exclusive_group().add_argument
    steps("-f", "--stepfactor", type=count, default=2, help="between sizes (default 2)")
    steps("-i", "--stepbytes", type=size, help="between sizes, in place of a factor")
    steps("--sizes", type=size, nargs="+", help="these sizes, in place of a range")
    add("-n", "--iters", type=count, default=0, help="calls in a timed burst (default: by size)")
    add("-c", "--collective", choices=[*COLLECTIVES, "all"], nargs="+", default=["all_reduce"])
    modes = ["eager", "graph", "between-kernels", *UNEVEN_MODES, "all"]
    modes += ["beside-compute", "beside-product", "one-queue", "async"]
    add("--mode", choices=modes, default="all", help="all (default) leaves out the last four")
    add("-d", "--datatype", choices=ELEMENT_BYTES, nargs="+", default=["float"])
    add("-g", "--ranks", type=count, nargs="+", help="rank counts (default: the GPUs, or 2)")
    add("--space", choices=["host", "device"], help="default: device, if there is a GPU")
    places = "ranks are threads, processes (default on a GPU), or processes that act as hosts"
    add("--placement", choices=["threads", "processes", "hosts"], help=places)
    add("--ranks-per-host", type=count, default=1, help="with --placement hosts (default 1)")
    add("--pinned", action="store_true", help="processes go through host memory, NCCL's too")
    add("--no-mps", action="store_true", help="start no MPS daemon for processes that share a GPU")
    add("--only", nargs="+", metavar="WORD", help="contenders whose name has one of these words")
    add("--algorithm", choices=ALGORITHMS, default="automatic")
    add("--max-blocks", type=count, default=0, help="thread blocks a rank, for NCCL too")
    add("--patience", type=count, default=60, help="seconds to wait for a result (default 60)")
    aims = parser.add_mutually_exclusive_group().add_argument
    aims("--json", type=Path, metavar="FILE", help="also write every result here")
    aims("--tune", type=Path, metavar="FILE", help="measure a tuning for PLENUM_TUNING, into FILE")
    aims("--check", action="store_true", help="check the results of every path, and report")
    aims("--model", action="store_true", help="compare the cost model with times over TCP")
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
    usable = re.split(r"(?:^|,)\s*-", visible or "")[0]  # CUDA stops at a negative number
    return names if visible is None else names[: len(re.findall(r"[^,\s]+", usable))]


def default_placement(given: argparse.Namespace, gpus: list[str]) -> str:
    """A process a rank, as most jobs on GPUs run, unless the flags ask for what only threads do."""
    needs_threads = given.mode in ("graph", "beside-compute") or given.datatype != ["float"]
    return "processes" if gpus and not needs_threads and not given.tune else "threads"


def collectives_of(given: argparse.Namespace) -> list[str]:
    if "all" in given.collective:
        return COLLECTIVES
    beside = ["after_kernel"] if "after" in given.collective else []
    return list(dict.fromkeys(given.collective + beside))


def plan(given: argparse.Namespace, gpus: list[str]) -> list[Run]:
    on_device = (given.space or ("device" if gpus else "host")) == "device"
    on_gpu_threads = on_device and given.placement == "threads"
    if not on_gpu_threads and given.datatype != ["float"]:
        raise ValueError("host ranks and processes are measured with -d float only")
    if not on_gpu_threads and given.mode == "beside-compute":
        raise ValueError("beside-compute needs a GPU, and --placement threads")
    on_gpu_processes = on_device and not on_gpu_threads
    names = collectives_of(given)
    if given.ranks_per_host != 1 and not (on_device and given.placement == "hosts"):
        raise ValueError("--ranks-per-host needs a GPU, and --placement hosts")
    if given.pinned and not on_gpu_processes:
        raise ValueError("--pinned needs a GPU, and ranks that are processes")
    times_one_call = given.mode in (*UNEVEN_MODES, "one-queue", "beside-product")
    if times_one_call and not (on_gpu_processes and "all_reduce" in names):
        raise ValueError(f"{given.mode} needs a GPU, ranks that are processes, and all_reduce")
    if not on_device and set(given.collective) & set(contenders.ONLY_ON_GPU):
        raise ValueError("after and after_kernel need a GPU; on the host, try fused")
    if on_device and (given.mode == "async" or "halo" in given.collective):
        raise ValueError("async and halo are measured on the host; add --space host")
    may_start_mps = on_gpu_processes and not given.no_mps and mps.is_installed()
    if names != ["all_reduce"] and given.datatype != ["float"]:
        raise ValueError("only all_reduce is measured with other types than -d float")
    runs = []
    for kind in given.datatype:
        each = ELEMENT_BYTES[kind]
        sizes = list(dict.fromkeys(max(each, n - n % each) for n in sizes_of(given)))
        for ranks in given.ranks or [max(2, len(gpus))]:
            tuning = (given.algorithm, given.max_blocks, given.iters, given.patience)
            under_mps = may_start_mps and ranks > len(gpus)
            job = Job(ranks, kind, sizes, *tuning, given.placement, given.mode, names, under_mps)
            job = replace(job, ranks_per_host=given.ranks_per_host, pinned=given.pinned)
            field = contenders.on_device(job, len(gpus)) if on_device else contenders.on_host(job)
            runs += [(contender, job) for contender in field if contender.share_of(job)]
    words = [word.lower() for word in given.only or [""]]
    runs = [run for run in runs if any(word in run[0].name.lower() for word in words)]
    if not runs:
        raise ValueError("--only names no contender; try plenum, NCCL, MPI or floor")
    return runs


def trials(given: argparse.Namespace, runs: list[Run]) -> list[Trial]:
    """plenum's first contender for each number of ranks, in the mode that shows its own time."""
    first: dict[int, Trial] = {}
    for contender, job in runs:
        mode = "graph" if contender.worker == "device" else "eager"
        only = replace(job, mode=mode, collectives=["all_reduce"])
        if contender.name.startswith("plenum"):
            first.setdefault(job.ranks, Trial(contender, only, given.workers))
    if not first or (given.placement == "hosts" and 2 not in first):
        raise ValueError("this needs plenum among the contenders, and between hosts -g 2")
    return list(first.values())


def link_of(all_trials: list[Trial]) -> model.Link:
    return next(trial for trial in all_trials if trial.job.ranks == 2).link()


def write_tuning(given: argparse.Namespace, all_trials: list[Trial], gpus: list[str]) -> None:
    lines = tune.existing_lines(given.tune)
    given.tune.touch()
    values: dict[str, int] = {}
    if given.placement == "hosts":
        values["network.round_bytes"] = link_of(all_trials).round_bytes
    else:
        for trial in all_trials:
            values |= trial.tune({0: "host", 1: "shared_gpu"}.get(len(gpus), "gpu_links"))
    given.tune.write_text(tune.merged(lines, values), encoding="utf-8")
    print(
        tune.merged([f"# to use these, set PLENUM_TUNING={given.tune.resolve()}"], values), end=""
    )


def print_model(given: argparse.Namespace, all_trials: list[Trial]) -> None:
    link = link_of(all_trials)
    tuned = {"network.round_bytes": link.round_bytes}
    measured = {trial.job.ranks: trial.times(tuned) for trial in all_trials}
    print(*model.comparison(link, measured, os.cpu_count() or 1, given.workers), sep="\n")
    print(*model.projection(link, given.workers), sep="\n")


def describe_placement(runs: list[Run], gpus: list[str]) -> str:
    jobs = [job for _, job in runs]
    text = f"ranks are {jobs[0].placement}"
    if jobs[0].ranks_per_host != 1:
        text = f"ranks are processes, {jobs[0].ranks_per_host} on each host"
    if any(job.under_mps for job in jobs):
        return f"{text}, under MPS where they share a GPU"
    if gpus and any(job.placement != "threads" and job.ranks > len(gpus) for job in jobs):
        reason = "" if mps.is_installed() else f", since there is no {mps.CONTROL}"
        return f"{text}; MPS was not started{reason}"
    return text


def print_sweep(given: argparse.Namespace, runs: list[Run], gpus: list[str]) -> bool:
    if given.json:
        given.json.touch()
    found = measure(runs, given.workers)
    print(f"# {os.cpu_count()} cores; GPUs: {', '.join(gpus) or 'none'}")
    print(f"# {describe_placement(runs, gpus)}")
    print(*tables(found.results), sep="\n")
    if given.json:
        rows = [{**asdict(row), "algbw": row.algbw, "busbw": row.busbw} for row in found.results]
        whole = {"cores": os.cpu_count(), "gpus": gpus, "runs": found.records, "results": rows}
        given.json.write_text(json.dumps(whole, indent=1) + "\n", encoding="utf-8")
    return found.is_sound


def carry_out(given: argparse.Namespace) -> bool:
    if given.model or (given.tune and given.placement == "hosts"):
        given.placement, given.space = "hosts", "host"  # a GPU would add its own latency
    gpus = find_gpus() if given.space != "host" else []
    if given.space == "device" and not gpus:
        raise ValueError("nvidia-smi shows no GPU; pass --space host")
    given.placement = given.placement or default_placement(given, gpus)
    if given.tune and gpus and given.placement == "processes":
        raise ValueError("GPUs are tuned with --placement threads; the values serve processes too")
    if given.check:
        ranks = given.ranks or sorted({2, max(3, len(gpus))})
        sizes = [max(4, n - n % 4) for n in given.sizes or check.SIZES]
        runs = check.runs(len(gpus), ranks, sizes, given.patience)
    else:
        runs = plan(given, gpus)

    if given.list_workers:
        print(*{contender.worker for contender, _ in runs})
    elif given.check:
        return check.check(runs, len(gpus), given.workers)
    elif given.tune:
        write_tuning(given, trials(given, runs), gpus)
    elif given.model:
        print_model(given, trials(given, runs))
    else:
        return print_sweep(given, runs, gpus)
    return True


def main() -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    parser = make_parser()
    try:
        return 0 if carry_out(parser.parse_args()) else 1
    except (ValueError, OSError) as mistake:
        parser.error(str(mistake))
    except contenders.WorkerError as failure:
        sys.exit(str(failure))


if __name__ == "__main__":
    sys.exit(main())
