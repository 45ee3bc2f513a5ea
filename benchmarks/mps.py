"""A private MPS daemon, under which processes that share a GPU run their kernels side by side."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

CONTROL = "nvidia-cuda-mps-control"


class StartError(Exception):
    """The daemon did not start."""


def is_installed() -> bool:
    return shutil.which(CONTROL) is not None


@contextmanager
def daemon(environment: dict[str, str]) -> Iterator[dict[str, str]]:
    """Runs a daemon for as long as the block, and gives `environment` as its clients need it."""
    # The daemon's sockets are in here, and the path of a socket must be short.
    with tempfile.TemporaryDirectory(prefix="plenum-mps.", dir="/tmp") as folder:
        own = environment | {"CUDA_MPS_PIPE_DIRECTORY": folder, "CUDA_MPS_LOG_DIRECTORY": folder}
        output = Path(folder, "output")

        def control(*flags: str, command: bytes = b"") -> int:
            # A daemon would keep a pipe open, and whoever reads it would wait.
            with output.open("w") as file:
                line = [CONTROL, *flags]
                return subprocess.run(
                    line, input=command, stdout=file, stderr=file, env=own, timeout=20, check=False
                ).returncode

        try:
            if control("-d") != 0:
                raise StartError(output.read_text().strip())
            # The daemon has renumbered the GPUs that it may use.
            yield {name: value for name, value in own.items() if name != "CUDA_VISIBLE_DEVICES"}
        finally:
            with suppress(subprocess.TimeoutExpired):
                control(command=b"quit -t 5\n")
