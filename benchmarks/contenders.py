"""Who takes part in a sweep, and how each one's worker is run."""

import os
import shutil
import signal
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

ELEMENT_BYTES = {"float": 4, "bfloat16": 2, "struct": 16}


@dataclass(frozen=True)
class Job:
    """What every contender is asked to do."""

    ranks: int
    type: str
    sizes: list[int]
    algorithm: str
    max_blocks: int
    calls: int
    patience: int


@dataclass(frozen=True)
class Contender:
    """One library at one setting. Of those with one name, the fastest counts."""

    name: str
    worker: str
    variant: str = "default"
    environment: dict[str, str] = field(default_factory=dict)
    launcher: tuple[str, ...] = ()

    @property
    def setting(self) -> str:
        tuning = [f"{name}={value}" for name, value in self.environment.items()]
        return " ".join([self.variant, *tuning])


class WorkerError(Exception):
    """A worker ended before it had measured every size."""


def on_host(job: Job) -> list[Contender]:
    mpirun = (shutil.which("mpirun") or "mpirun", "-n", str(job.ranks))
    return [
        Contender("plenum", "host"),
        Contender("MPI", "mpi", launcher=mpirun),
        Contender("floor", "host_floor", "loop"),
        Contender("floor", "host_floor", "memcpy"),
    ]


def on_device(job: Job, gpus: int) -> list[Contender]:
    contenders = [Contender("plenum kernel-per-rank", "device", "kernel-per-rank")]
    if gpus == 1:
        contenders += [
            Contender("plenum automatic", "device", "automatic"),
            Contender("plenum one-stream", "device", "one-stream"),
            Contender("floor", "device_floor", "kernel"),
            Contender("floor", "device_floor", "memcpy"),
        ]
    if job.type == "struct":
        return contenders

    # Ranks that share a GPU must share its multiprocessors, or NCCL may never finish.
    crowd = -(-job.ranks // gpus)
    plain = {"NCCL_MAX_CTAS": str(max(1, 64 // crowd))} if crowd > 1 else {}
    windows = [{}, {"NCCL_SYM_CTAS": str(max(1, 128 // crowd))}] if crowd > 1 else [{}]
    if job.max_blocks:
        plain = {"NCCL_MAX_CTAS": str(job.max_blocks)}
        windows = [{**plain, "NCCL_SYM_CTAS": str(job.max_blocks)}]
    contenders.append(Contender("NCCL", "nccl", "plain", plain))
    return contenders + [Contender("NCCL", "nccl", "windows", each) for each in windows]


def run(contender: Contender, job: Job, workers: Path) -> Iterator[list[str]]:
    """Yields the words of each line of the worker, as it prints them."""
    program = workers / contender.worker
    if not program.exists():
        raise WorkerError(f"{program} was not built, because its library was not found")
    fields = [job.ranks, job.type, job.algorithm, job.max_blocks, job.calls, job.patience]
    command = [*contender.launcher, str(program), contender.variant, *map(str, fields + job.sizes)]
    environment = {
        "CUDA_DEVICE_MAX_CONNECTIONS": "32",
        "NCCL_MULTI_RANK_GPU_ENABLE": "1",
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_rmaps_base_oversubscribe": "1",
        **os.environ,
        **contender.environment,
    }
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as worker:
        yield from (line.split() for line in worker.stdout or () if line.strip())
    if worker.returncode == -signal.SIGALRM:
        raise WorkerError(f"gave no result for {job.patience} s; --patience allows more")
    if worker.returncode != 0:
        raise WorkerError(f"failed with status {worker.returncode}")
