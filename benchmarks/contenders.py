"""Who takes part in a sweep, and how each one's worker is run."""

import os
import shutil
import signal
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import mps

ELEMENT_BYTES = {"float": 4, "bfloat16": 2, "struct": 16}

WITH_BLOCKS = ["all_gather", "reduce_scatter", "gather", "scatter", "all_to_all"]
COLLECTIVES = ["all_reduce", "reduce", "broadcast", *WITH_BLOCKS, "send_recv"]
COLLECTIVES += ["inclusive_scan", "exclusive_scan", "barrier", "fused", "group"]
COLLECTIVES += [f"{name}_v" for name in WITH_BLOCKS]
ONLY_ON_GPU = ["after", "after_kernel"]
ONLY_ON_HOST = ["halo"]
COLLECTIVES += ["grouped_all_to_all", *ONLY_ON_GPU, *ONLY_ON_HOST]

# Modes that time one all-reduce of a fixed size, while the ranks' CPUs are out of step.
UNEVEN_MODES = {
    "late-peer": "the caller's time in 20 calls while a peer is 100 ms late",
    "jitter": "a layer of a 10 us kernel and a call; each CPU loses 200 us in one layer of 20",
}
# Modes that time a single call. one-queue reports the first two.
SINGLE_CALL_MODES = {
    "alone": "one call, on a GPU with one hardware queue",
    "beside-kernel": "the same call, and a kernel that is as long on another stream",
    "beside-product": "one call, and a product of two 4096 x 4096 matrices on another stream",
}
LACKS = {
    "NCCL": ["inclusive_scan", "exclusive_scan", "barrier", "fused", "after_kernel"],
    "MPI": ["fused"],
    "floor": COLLECTIVES[1:],
}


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
    placement: str
    mode: str
    collectives: list[str]
    under_mps: bool = False
    ranks_per_host: int = 1
    pinned: bool = False


@dataclass(frozen=True)
class Contender:
    """One library at one setting. Of those with one name, the fastest counts."""

    name: str
    worker: str
    variant: str = "default"
    environment: dict[str, str] = field(default_factory=dict)
    launcher: tuple[str, ...] = ()

    def share_of(self, job: Job) -> list[str]:
        """The job's collectives that it has."""
        on_gpu = self.worker.startswith(("device", "nccl"))
        lacks = LACKS.get(self.name, []) + (ONLY_ON_HOST if on_gpu else ONLY_ON_GPU)
        return [name for name in job.collectives if name not in lacks]

    @property
    def setting(self) -> str:
        tuning = [f"{name}={value}" for name, value in self.environment.items()]
        return " ".join([self.variant, *tuning])


class WorkerError(Exception):
    """A worker ended before it had measured every size."""


def launcher(name: str, job: Job, *flags: str) -> tuple[str, ...]:
    return (shutil.which(name) or name, "-n", str(job.ranks), *flags)


def on_host(job: Job) -> list[Contender]:
    mpirun = launcher("mpirun", job)
    if job.placement == "hosts":
        sockets = {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,tcp"}
        sockets["OMPI_MCA_btl_tcp_if_include"] = "lo"
        return [
            Contender("plenum tcp", "host_processes", "vector", launcher=mpirun),
            Contender("MPI", "mpi", "open-mpi", sockets, mpirun),
            Contender("floor", "socket_floor", "polled"),
            Contender("floor", "socket_floor", "blocking"),
        ]

    ours = [Contender("plenum", "host")]
    if job.placement == "processes":
        ours = [
            Contender(f"plenum {memory}", "host_processes", memory, launcher=mpirun)
            for memory in ("buffer", "vector")
        ]
    peers = [Contender("MPI", "mpi", "open-mpi", launcher=mpirun)]
    # MPICH never yields, so it takes milliseconds when ranks outnumber cores.
    if job.ranks <= (os.cpu_count() or 1):
        hydra = launcher("mpiexec.hydra", job, "-bind-to", "core")
        peers.append(Contender("MPI", "mpich", "mpich", launcher=hydra))
    return ours + peers + [Contender("floor", "host_floor", way) for way in ("loop", "memcpy")]


def on_device_in_processes(job: Job, gpus: int) -> list[Contender]:
    mpirun = launcher("mpirun", job, "--bind-to", "none")
    crowd = -(-job.ranks // gpus)
    blocks = job.max_blocks or (max(1, 64 // crowd) if crowd > 1 else 0)
    settings = [{"NCCL_MAX_CTAS": str(blocks)} if blocks else {}]
    if job.under_mps and not job.max_blocks:
        # Twice as many blocks still fit the GPU at once, and are faster at some sizes.
        settings.append({"NCCL_MAX_CTAS": str(2 * blocks)})
    memories = ["plain", "buffer"]
    if job.placement == "hosts":
        memories = memories if job.ranks_per_host > 1 else ["plain"]
        sockets = {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1"}
        threads = {"NCCL_SOCKET_NTHREADS": "4", "NCCL_NSOCKS_PERTHREAD": "1"}
        settings = [sockets, sockets | threads]
    ours = [Contender(f"plenum {each}", "device_processes", each, {}, mpirun) for each in memories]
    if job.pinned:
        settings = [each | {"NCCL_P2P_DISABLE": "1"} for each in settings]
        ours = [replace(ours[0], environment={"PLENUM_PEER_ACCESS": "0"})]
        ours += [Contender("floor", "device_floor", "both-ways")] if gpus == 1 else []
    return ours + [Contender("NCCL", "nccl_processes", "plain", each, mpirun) for each in settings]


def on_device(job: Job, gpus: int) -> list[Contender]:
    if job.placement != "threads":
        return on_device_in_processes(job, gpus)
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
    host_ranks = job.ranks_per_host if job.placement == "hosts" else 0
    fields += [host_ranks, job.mode, ",".join(contender.share_of(job))]
    words = map(str, [contender.variant, *fields, *job.sizes])
    command = [*contender.launcher, str(program), *words]
    environment = {
        # Processes have queues of their own, and with so many MPS runs out at four.
        **({} if contender.launcher else {"CUDA_DEVICE_MAX_CONNECTIONS": "32"}),
        **({"CUDA_DEVICE_MAX_CONNECTIONS": "1"} if job.mode == "one-queue" else {}),
        "NCCL_MULTI_RANK_GPU_ENABLE": "1",
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_rmaps_base_oversubscribe": "1",
        **os.environ,
        **contender.environment,
    }
    if not job.under_mps:
        yield from lines_of(command, environment, job.patience)
        return
    # Each worker gets a new daemon, since a client that is killed can spoil one.
    try:
        with mps.daemon(environment) as of_clients:
            yield from lines_of(command, of_clients, job.patience)
    except mps.StartError as cause:
        raise WorkerError(f"MPS did not start ({cause}); --no-mps runs without it") from cause


def lines_of(command: list[str], environment: dict[str, str], patience: int) -> Iterator[list[str]]:
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as worker:
        try:
            yield from (line.split() for line in worker.stdout or () if line.strip())
        except KeyboardInterrupt:
            # It may have had the signal too, and after a second one mpirun deserts its ranks.
            with suppress(subprocess.TimeoutExpired):
                worker.wait(3)
            worker.terminate()
            raise
    if worker.returncode == -signal.SIGALRM:
        raise WorkerError(f"gave no result for {patience} s; --patience allows more")
    if worker.returncode != 0:
        raise WorkerError(f"failed with status {worker.returncode}")
