"""What the tests of launchers share: starting programs at once, and reading their reports."""

import os
import re
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from tempfile import TemporaryDirectory

SKIP = 77
LAUNCHERS = "PLENUM_|SLURM_|OMPI_|PMI|MV2_|FLUX_|PALS_|MASTER_|LOCAL_|RANK|WORLD_SIZE"
BASE = {k: v for k, v in os.environ.items() if not re.match(LAUNCHERS, k)}
HOME = TemporaryDirectory()
BASE["HOME"] = HOME.name
BASE |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}


def skip(reason):
    print("skipped:", reason)
    sys.exit(SKIP)


def find(*names):
    return next(filter(None, map(shutil.which, names)), None) or skip(f"there is no {names[0]}")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def run_together(launches):
    """Runs (command, settings) pairs at once. Gives their statuses, and all that they printed."""
    with ExitStack() as stack:
        started = []
        for command, settings in launches:
            environment = BASE | {name: str(value) for name, value in settings.items()}
            # Two of Open MPI's launchers race to make one folder.
            environment["OMPI_MCA_orte_tmpdir_base"] = stack.enter_context(TemporaryDirectory())
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
            started.append(stack.enter_context(subprocess.Popen(command, env=environment, **pipes)))
            stack.callback(started[-1].terminate)
        text = "".join(each.communicate(timeout=120)[0] for each in started)
        return [each.returncode for each in started], text


def expect_jobs(launches, *jobs):
    """Each job is (ranks, transport), and must report the right sum once."""
    statuses, text = run_together(launches)
    reports = re.findall(
        r"(\d+) \w+ ranks summed \d+ floats to (\d+) over (\w+); 0 are wrong", text
    )
    expected = [(str(ranks), str(ranks * (ranks + 1) // 2), way) for ranks, way in jobs]
    assert not any(statuses) and sorted(reports) == sorted(expected), text
    return text


def step(job, ranks, nodes=1):
    common = {"SLURM_JOB_ID": f"{os.getpid()}{job}", "SLURM_STEP_ID": 0}
    common |= {"SLURM_STEP_NUM_TASKS": ranks, "SLURM_STEP_NUM_NODES": nodes}
    return [common | {"SLURM_PROCID": rank} for rank in range(ranks)]
