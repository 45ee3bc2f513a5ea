"""pytorch.py LIBRARY: runs PyTorch's nccl backend on our library, with 2 and with 4 processes.

Every rank draws all ranks' inputs, and works out the results alone. If PLENUM_TEST_SCENARIO is
set, only the parts whose names contain it are run.
"""

import copy
import ctypes
import importlib.util
import os
import subprocess
import sys
import tempfile
from datetime import timedelta

if importlib.util.find_spec("torch") is None:
    print("skipped: there is no PyTorch")
    sys.exit(77)

if len(sys.argv) == 2:
    environment = os.environ | {"LD_PRELOAD": sys.argv[1], "NCCL_SOCKET_IFNAME": "lo"}
    environment |= {"GLOO_SOCKET_IFNAME": "lo", "PLENUM_NCCL_TIMEOUT": "60"}
    for size in (2, 4):
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, __file__, f"{folder}/store", str(size)]
            ranks = [subprocess.Popen([*command, str(r)], env=environment) for r in range(size)]
            try:
                assert [each.wait(240) for each in ranks] == [0] * size
            finally:
                for each in ranks:
                    each.kill()
    sys.exit()

import torch  # noqa: E402
import torch.distributed as dist  # noqa: E402
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard  # noqa: E402
from torch.nn.parallel import DistributedDataParallel  # noqa: E402

store, size, rank = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
device = torch.device("cuda", rank % torch.cuda.device_count())
torch.cuda.set_device(device)
generator = torch.Generator().manual_seed(size)
Op = dist.ReduceOp

version = ctypes.c_int()
ctypes.CDLL(None).ncclGetVersion(ctypes.byref(version))
assert version.value // 100 == 227, "another NCCL is loaded"


def draw(count, dtype=torch.float32):
    """A row for each rank, of numbers whose sums and products are exact."""
    return torch.randint(1, 4, (size, count), generator=generator).to(device, dtype)


def poison(*shape):
    return torch.full(shape, -7.0, device=device)


def check(got, expected):
    torch.testing.assert_close(got, expected.to(got.dtype), rtol=0, atol=0)


def reductions():
    references = {Op.SUM: torch.sum, Op.PRODUCT: torch.prod, Op.MIN: torch.amin, Op.MAX: torch.amax}
    integers = [torch.int8, torch.uint8, torch.int32, torch.int64]
    for dtype in [*integers, torch.half, torch.bfloat16, torch.float32, torch.float64]:
        cases = references | ({Op.AVG: torch.mean} if dtype.is_floating_point else {})
        for op, reference in cases.items():
            inputs = draw(size * 1001, dtype)
            total = reference(inputs.double(), 0)
            x = inputs[rank].clone()
            dist.all_reduce(x, op)
            check(x, total)
            x = inputs[rank].clone()
            dist.reduce(x, 1, op)
            check(x, total if rank == 1 else inputs[rank])
            x = poison(1001).to(dtype)
            dist.reduce_scatter_tensor(x, inputs[rank], op)
            check(x, total.chunk(size)[rank])

    inputs = draw(20_000_003)  # more than passes in one round
    x = inputs[rank].clone()
    dist.all_reduce(x, async_op=True).wait()
    check(x, inputs.sum(0))

    inputs = draw(100)
    for factor in (rank + 1.0, torch.tensor([rank + 1.0], device=device)):
        x = inputs[rank].clone()
        dist.all_reduce(x, dist._make_nccl_premul_sum(factor))
        check(x, sum((r + 1) * inputs[r] for r in range(size)))

    x = poison(100 // size)
    dist.reduce_scatter(x, list(inputs[rank].chunk(size)))
    check(x, inputs.sum(0).chunk(size)[rank])
    parts = [part.clone() for part in inputs[rank].chunk(10)]
    with dist._coalescing_manager():
        for part in parts:
            dist.all_reduce(part)
    check(torch.cat(parts), inputs.sum(0))
    shares, wholes = poison(5, 20 // size), poison(5, size, 20)
    with dist._coalescing_manager():
        for share, part in zip(shares, inputs[rank].chunk(5), strict=True):
            dist.reduce_scatter_tensor(share, part)
    check(shares, inputs.sum(0).view(5, size, -1)[:, rank])
    with dist._coalescing_manager():
        for whole, part in zip(wholes, inputs[rank].chunk(5), strict=True):
            dist.all_gather_into_tensor(whole, part)
    check(wholes, inputs.view(size, 5, 20).transpose(0, 1))


def moves():
    inputs = draw(size * 300)
    mine = inputs[rank]
    x = mine.clone()
    dist.broadcast(x, 1)
    check(x, inputs[1])

    out = poison(size, size * 300)
    dist.all_gather_into_tensor(out, mine)
    check(out, inputs)
    rows = [poison(10 + r) for r in range(size)]
    dist.all_gather(rows, mine[: 10 + rank])
    check(torch.cat(rows), torch.cat([inputs[r, : 10 + r] for r in range(size)]))

    out = poison(size, size * 300)
    dist.gather(mine, list(out) if rank == 1 else None, 1)
    check(out, inputs if rank == 1 else poison(size, size * 300))
    x = poison(300)
    dist.scatter(x, list(mine.chunk(size)) if rank == 0 else None, 0)
    check(x, inputs[0].chunk(size)[rank])

    columns = inputs.view(size, size, 300)[:, rank]
    out = poison(size * 300)
    dist.all_to_all_single(out, mine)
    check(out, columns.flatten())
    out = poison(size, 300)
    dist.all_to_all(list(out), list(mine.chunk(size)))
    check(out, columns)
    counts = list(range(size))  # rank r gets r elements of each, so rank 0 none
    out = poison(size * rank)
    dist.all_to_all_single(out, mine[: sum(counts)], [rank] * size, counts)
    check(out, inputs[:, sum(counts[:rank]) :][:, :rank].flatten())

    objects = [None] * size
    dist.all_gather_object(objects, {"rank": rank})
    assert objects == [{"rank": r} for r in range(size)]
    objects = ["from 0" if rank == 0 else None]
    dist.broadcast_object_list(objects, 0)
    assert objects == ["from 0"]
    objects = [None] * size if rank == 1 else None
    dist.gather_object(rank, objects, 1)
    assert rank != 1 or objects == list(range(size))
    received = [None]
    dist.scatter_object_list(received, objects, 1)
    assert received == [rank]
    dist.barrier()


def messages():
    inputs = draw(70_000)
    left, right = (rank - 1) % size, (rank + 1) % size
    x = poison(70_000)
    ring = [dist.P2POp(dist.isend, inputs[rank], right), dist.P2POp(dist.irecv, x, left)]
    for request in dist.batch_isend_irecv(ring):
        request.wait()
    check(x, inputs[left])

    x = poison(70_000)
    if rank % 2 == 0:
        dist.send(inputs[rank], right)
    else:
        dist.recv(x, left)
        check(x, inputs[left])


def groups():
    inputs = draw(50)
    halves = [dist.new_group(list(range(first, size, 2))) for first in (0, 1)]
    x = inputs[rank].clone()
    dist.all_reduce(x, group=halves[rank % 2])
    check(x, inputs[rank % 2 :: 2].sum(0))


def isend_then_irecv() -> None:
    inputs, x = draw(256), poison(256)
    partner = rank ^ 1
    for request in (dist.isend(inputs[rank], partner), dist.irecv(x, partner)):
        request.wait()
    check(x, inputs[partner])


def pipeline() -> None:
    """1F1B. Each stage adds 1 to a batch on its way forward, and 100 on its way back."""
    batches = [draw(16_384)[0] for _ in range(12)]
    is_first, is_last = rank == 0, rank == size - 1
    forth = [batch.clone() if is_first else poison(16_384) for batch in batches]
    back = forth if is_last else [poison(16_384) for _ in batches]
    poison(16_384).add_(1)  # a kernel's first launch waits for those that are running
    ahead = size - 1 - rank
    for step in range(len(batches) + ahead):
        if step < len(batches):
            if not is_first:
                dist.recv(forth[step], rank - 1)
            forth[step].add_(1)
            if not is_last:
                dist.send(forth[step], rank + 1)
        if step >= ahead:
            if not is_last:
                dist.recv(back[step - ahead], rank + 1)
            back[step - ahead].add_(100)
            if not is_first:
                dist.send(back[step - ahead], rank - 1)
    check(torch.stack(back), torch.stack(batches) + size + 100 * (ahead + 1))


def connect(group: dist.ProcessGroup | None = None) -> None:
    """A group's first call may create its communicator, which waits for all ranks."""
    dist.all_reduce(poison(1), group=group)
    torch.cuda.synchronize()


def async_before_peers() -> None:
    """A rank calls only once the call of the rank before it has returned."""
    connect()
    for count in (256, 1 << 20):
        inputs = draw(count)
        x = inputs[rank].clone()
        if rank > 0:
            told.wait([f"{count} {rank - 1}"], timedelta(seconds=20))
        request = dist.all_reduce(x, async_op=True)
        told.set(f"{count} {rank}", "returned")
        request.wait()
        check(x, inputs.sum(0))


def opposite_orders() -> None:
    both = [dist.new_group(list(range(size))) for _ in range(2)]
    for group in both:
        connect(group)
    for count in (256, 1 << 20):
        inputs = [draw(count) for _ in both]
        xs = [each[rank].clone() for each in inputs]
        order = (0, 1) if rank % 2 == 0 else (1, 0)
        for request in [dist.all_reduce(xs[i], group=both[i], async_op=True) for i in order]:
            request.wait()
        check(torch.stack(xs), torch.stack(inputs).sum(1))


def training():
    torch.manual_seed(0)
    layers = [m for _ in range(3) for m in (torch.nn.Linear(64, 64), torch.nn.Tanh())]
    start = torch.nn.Sequential(*layers).to(device, torch.float64)
    batches = torch.randn(size, 8, 64, dtype=torch.float64, generator=generator).to(device)

    def train(model, batch):
        optimizer = torch.optim.SGD(model.parameters(), 0.5)
        for _ in range(5):
            optimizer.zero_grad()
            (model(batch) - batch).square().mean().backward()
            optimizer.step()
        return model(batches[0]).detach()

    expected = train(copy.deepcopy(start), batches.flatten(0, 1))
    assert (expected - start(batches[0])).abs().max() > 1e-3
    for wrap in (DistributedDataParallel, FullyShardedDataParallel, fully_shard):
        got = train(wrap(copy.deepcopy(start)), batches[rank])
        torch.testing.assert_close(got, expected, rtol=0, atol=1e-12)


parts = [reductions, moves, messages, groups, training]
parts += [isend_then_irecv, pipeline, async_before_peers, opposite_orders]
parts = [part for part in parts if os.environ.get("PLENUM_TEST_SCENARIO", "") in part.__name__]

# Given its device, PyTorch joins at once and makes groups by splitting.
for bound in (None, device):
    dist.init_process_group(
        "nccl", f"file://{store}{bound is None}", world_size=size, rank=rank, device_id=bound
    )
    told = dist.FileStore(f"{store}{bound is None}.told", size)
    for part in parts:
        part()
        if rank == 0:
            print(f"{size} ranks: {part.__name__} passed", flush=True)
    dist.destroy_process_group()
