"""ucx_bandwidth.py WORKER [PERFTEST]: plenum's messages over UCX beside UCX's own benchmark.

WORKER is the program `ucx_bandwidth`. They take turns, and the table has the median of each.
`ucx_perftest` also runs with `-e`, which handles a peer's failure as plenum does.
All use UCX's TCP on the loopback interface of a network namespace of their own.
"""

import os
import statistics
import subprocess
import sys
import time

MIB = 1 << 20
TURNS = 7
PORT = "13337"


def run_plenum(worker: str, size: int, messages: int) -> float:
    job = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": PORT, **os.environ}
    command = ["timeout", "60", worker, str(size), str(messages)]
    with subprocess.Popen(command, env={**job, "RANK": "1"}) as receiver:
        output = subprocess.check_output(command, env={**job, "RANK": "0"})
    assert receiver.returncode == 0, "the receiver has failed"
    return float(output.split()[-1])


def run_perftest(perftest: str, size: int, messages: int, *flags: str) -> float:
    server = ["timeout", "60", perftest, "-p", PORT, *flags]
    client = [*server, "127.0.0.1", "-t", "tag_bw", "-f", "-s", str(size), "-n", str(messages)]
    with subprocess.Popen(server, stdout=subprocess.DEVNULL):
        time.sleep(0.3)  # The client does not try again.
        output = subprocess.check_output([*client, "-w", str(messages // 10 + 1)], text=True)
    # The last line ends with the recent and the overall bandwidth, and then two message rates.
    return float(output.split()[-3])


def main() -> None:
    if "PLENUM_OWN_NETWORK" not in os.environ:
        settings = {"PLENUM_OWN_NETWORK": "1", "UCX_TLS": "tcp", "UCX_NET_DEVICES": "lo"}
        inside = ["unshare", "--map-root-user", "--net", sys.executable, *sys.argv]
        os.execvpe("unshare", inside, {**os.environ, **settings})
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    worker, perftest = [*sys.argv[1:], "ucx_perftest"][:2]
    print("MiB  plenum, MiB/s  ucx_perftest  ratio  ucx_perftest -e  ratio")
    for size in (MIB, 4 * MIB, 16 * MIB, 64 * MIB):
        messages = 1024 * MIB // size
        turns = [
            (
                run_plenum(worker, size, messages),
                run_perftest(perftest, size, messages),
                run_perftest(perftest, size, messages, "-e"),
            )
            for _ in range(TURNS)
        ]
        ours, plain, handling = (statistics.median(column) for column in zip(*turns, strict=True))
        print(f"{size // MIB:3}  {ours:13.0f}  {plain:12.0f}  {ours / plain:5.2f}", end="")
        print(f"  {handling:15.0f}  {ours / handling:5.2f}", flush=True)


if __name__ == "__main__":
    main()
