"""Times a step of PyTorch's DistributedDataParallel on plenum, on Gloo and on NCCL."""

import argparse
import os
import subprocess
import sys
import tempfile
import time

WIDTH, LAYERS, BATCH, WARM_STEPS, STEPS = 2048, 6, 256, 5, 20
RANK_FLAG = "--as-rank"


def train(backend: str, store: str, size: int, rank: int) -> None:
    """Rank 0 prints the milliseconds of a step, and the last loss."""
    import torch  # type: ignore[import-not-found, unused-ignore]

    torch.cuda.set_device(rank % torch.cuda.device_count())
    torch.distributed.init_process_group(backend, f"file://{store}", world_size=size, rank=rank)
    torch.manual_seed(0)
    stack = torch.nn.Sequential()
    for _ in range(LAYERS):
        stack.extend([torch.nn.Linear(WIDTH, WIDTH), torch.nn.ReLU()])
    model = torch.nn.parallel.DistributedDataParallel(stack.cuda())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    torch.manual_seed(rank + 1)
    batch = torch.randn(BATCH, WIDTH, device="cuda")

    def run(steps: int) -> float:
        for _ in range(steps):
            optimizer.zero_grad()
            loss = torch.nn.functional.mse_loss(model(batch), batch)
            loss.backward()
            optimizer.step()
        torch.cuda.synchronize()
        return float(loss.item())

    run(WARM_STEPS)
    start = time.perf_counter()
    loss = run(STEPS)
    if rank == 0:
        print(1e3 * (time.perf_counter() - start) / STEPS, loss)
    torch.distributed.destroy_process_group()


def measure(backend: str, library: str, size: int) -> tuple[float, float] | None:
    """The time and the loss, unless the job fails or takes minutes."""
    environment = os.environ | {"LD_PRELOAD": library, "NCCL_MULTI_RANK_GPU_ENABLE": "1"}
    environment |= {"NCCL_SOCKET_IFNAME": "lo", "GLOO_SOCKET_IFNAME": "lo"}
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, __file__, RANK_FLAG, backend, f"{folder}/store", str(size)]
        ranks = [
            subprocess.Popen([*command, str(r)], env=environment, stdout=subprocess.PIPE, text=True)
            for r in range(size)
        ]
        try:
            outputs = [each.communicate(timeout=120)[0] for each in ranks]
        except subprocess.TimeoutExpired:
            return None
        finally:
            for each in ranks:
                each.kill()
    if any(each.returncode for each in ranks):
        return None
    *_, milliseconds, loss = outputs[0].split()
    return float(milliseconds), float(loss)


def library_file(path: str) -> str:
    if not os.path.isfile(path):
        raise argparse.ArgumentTypeError(f"there is no file {path}")
    return os.path.abspath(path)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plenum", type=library_file, help="plenum's libnccl.so.2")
    parser.add_argument("--nccl", type=library_file, help="NVIDIA's, in place of PyTorch's own")
    parser.add_argument("--ranks", type=int, nargs="+", default=[2, 4], choices=range(1, 17))
    flags = parser.parse_args()

    contenders = [("plenum", "nccl", flags.plenum), ("Gloo", "gloo", "")]
    contenders.append(("NCCL", "nccl", flags.nccl or ""))
    status = 0
    for size in flags.ranks:
        results = {name: measure(backend, library, size) for name, backend, library in contenders}
        ours = results["plenum"]
        status |= ours is None
        for name, result in results.items():
            text = f"{result[0]:7.1f} ms a step, loss {result[1]:.7f}" if result else "failed"
            ratio = f", {result[0] / ours[0]:.2f} x plenum's time" if result and ours else ""
            print(f"{size} ranks, {name:6}: {text}{ratio}", flush=True)
    return status


if __name__ == "__main__":
    if sys.argv[1:2] == [RANK_FLAG]:
        train(sys.argv[2], sys.argv[3], int(sys.argv[4]), int(sys.argv[5]))
    else:
        sys.exit(main())
