"""Times fused norms, scaled wires and expert exchanges, with a process for each rank under MPS."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import mps

EXPERTS, TOP_K = 256, 8
RANK_FLAG = "--as-pytorch-rank"

Times = dict[str, dict[str, float]]


def exchange_in_pytorch(torch: Any, tokens: Any, ids: Any, weights: Any) -> Any:
    """Dispatch and combine as frameworks write them: sort, exchange counts, exchange rows."""
    dist = torch.distributed
    ranks = dist.get_world_size()
    order = ids.flatten().argsort(stable=True)
    counts = torch.bincount(ids.flatten(), minlength=EXPERTS)
    received = torch.empty_like(counts)
    dist.all_to_all_single(received, counts)
    sizes, received_sizes = torch.stack([counts, received]).view(2, ranks, -1).sum(2).tolist()
    rows = tokens.new_empty(sum(received_sizes), tokens.shape[1])
    dist.all_to_all_single(rows, tokens[order // TOP_K], received_sizes, sizes)
    local = torch.arange(EXPERTS, device="cuda") % (EXPERTS // ranks)
    by_expert = local.repeat_interleave(received, output_size=len(rows)).argsort(stable=True)
    results = rows[by_expert]

    rows[by_expert] = results
    returned = tokens.new_empty(len(order), tokens.shape[1])
    dist.all_to_all_single(returned, rows, sizes, received_sizes)
    by_token = returned[order.argsort()].view(len(tokens), TOP_K, -1)
    return torch.bmm(weights.unsqueeze(1), by_token).squeeze(1)


def be_pytorch_rank(store: str) -> None:
    import torch  # type: ignore[import-not-found, unused-ignore]

    rank, ranks = (int(os.environ[f"OMPI_COMM_WORLD_{what}"]) for what in ("RANK", "SIZE"))
    torch.cuda.set_device(rank % torch.cuda.device_count())
    torch.distributed.init_process_group("nccl", f"file://{store}", world_size=ranks, rank=rank)
    torch.manual_seed(rank)
    for count, hidden in [(128, 4096), (128, 7168), (4096, 4096), (4096, 7168)]:
        tokens = torch.randn(count, hidden, device="cuda", dtype=torch.bfloat16)
        ids = torch.rand(count, EXPERTS, device="cuda").topk(TOP_K).indices
        weights = tokens.new_full((count, TOP_K), 1 / TOP_K)
        calls, bursts = 4 if count > 1000 else 20, []
        for _ in range(11):
            torch.distributed.barrier()
            start = time.perf_counter()
            for _ in range(calls):
                out = exchange_in_pytorch(torch, tokens, ids, weights)
            torch.cuda.synchronize()
            bursts.append(1e6 * (time.perf_counter() - start) / calls)
        if not torch.equal(out, tokens):
            sys.exit("a result is wrong")
        if rank == 0:
            print(f"result {count}x{hidden} PyTorch {statistics.median(bursts[2:])}")
    torch.distributed.destroy_process_group()


def measure(times: Times, ranks: int, command: list[str], settings: dict[str, str]) -> None:
    """Adds a job's results to `times`. Of several for one cell and contender, the least counts."""
    environment = os.environ | settings | {"NCCL_MULTI_RANK_GPU_ENABLE": "1"}
    launcher = ["mpirun", "-n", str(ranks), "--bind-to", "none", "--oversubscribe"]
    launcher += ["--allow-run-as-root", "--timeout", "120"]
    with mps.daemon(environment) as of_clients:
        job = subprocess.run(
            [*launcher, *command], env=of_clients, stdout=subprocess.PIPE, text=True, check=True
        )
    for words in map(str.split, job.stdout.splitlines()):
        if words[:1] == ["result"]:
            _, cell, contender, value = words
            times[cell][contender] = min(float(value), times[cell].get(contender, float("inf")))


def show(title: str, times: Times, ratios: list[tuple[str, str]]) -> None:
    print(f"# {title}; microseconds")
    for cell, row in times.items():
        fields = [f"{name} {value:.1f}" for name, value in row.items()]
        fields += [f"{a}/{b} {row[a] / row[b]:.2f}" for a, b in ratios]
        print(f"{cell:>10}", *fields, sep="  ")
    for a, b in ratios:
        mean = statistics.geometric_mean(row[a] / row[b] for row in times.values())
        print(f"geometric mean of {a}/{b}: {mean:.2f}", flush=True)


def block_limits(ranks: int) -> list[dict[str, str]]:
    """Ranks that share a GPU must share its multiprocessors, or NCCL may never finish."""
    return [{"NCCL_MAX_CTAS": str(max(1, blocks // ranks))} for blocks in (64, 128)]


def run(case: str, ranks: int, flags: argparse.Namespace) -> None:
    times: Times = defaultdict(dict)
    worker = [str(flags.worker), case]
    if case == "norm":
        for limit in block_limits(ranks):
            measure(times, ranks, [*worker, "0"], limit)
        show(f"norms on {ranks} ranks", times, [("fused", "plain"), ("NCCL", "fused")])
    elif case == "wire":
        links = {"device memory": (0, "1"), "pinned memory": (0, "0"), "TCP": (ranks // 2, "1")}
        for link, (host_ranks, access) in links.items():
            times.clear()
            measure(times, ranks, [*worker, str(host_ranks)], {"PLENUM_PEER_ACCESS": access})
            show(f"wires on {ranks} ranks, by {link}", times, [("plain", "int8"), ("plain", "fp8")])
    else:
        measure(times, ranks, [*worker, "0"], {})
        ratios = [("plenum", "copies")]
        for limit in block_limits(ranks) if flags.pytorch else []:
            with tempfile.TemporaryDirectory() as folder:
                command = [sys.executable, __file__, RANK_FLAG, f"{folder}/store"]
                measure(times, ranks, command, limit | {"LD_PRELOAD": str(flags.pytorch)})
            ratios[1:] = [("PyTorch", "plenum")]
        show(f"experts on {ranks} ranks", times, ratios)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    cases = ["norm", "wire", "experts"]
    parser.add_argument("worker", type=Path, help="the program built from inference.cu")
    parser.add_argument("--cases", nargs="+", choices=cases, default=cases)
    parser.add_argument("--ranks", type=int, nargs="+", default=[4], choices=[2, 4, 8])
    parser.add_argument("--pytorch", type=Path, metavar="NCCL", help="time it too, on this library")
    flags = parser.parse_args()
    try:
        for case in flags.cases:
            for ranks in flags.ranks:
                run(case, ranks, flags)
    except (OSError, mps.StartError, subprocess.CalledProcessError) as failure:
        sys.exit(str(failure))


if __name__ == "__main__":
    if sys.argv[1:2] == [RANK_FLAG]:
        be_pytorch_rank(sys.argv[2])
    else:
        main()
