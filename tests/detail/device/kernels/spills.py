"""spills.py NVCC...: the main kernels compile to machine code for every supported GPU, and keep
their values in registers, or nearly."""

import re
import subprocess
import sys
from pathlib import Path

# The bytes that may spill. These kernels use all their registers for loads in flight.
ALLOWED = {"two_shot": 128, "table_two_shot": 256, "net": 64, "message": 512}

for architecture in (80, 90, 100, 120):
    flags = [f"-arch=sm_{architecture}", "-cubin", "-Xptxas=-v", "-o", "/dev/null"]
    command = [*sys.argv[1:], *flags, Path(__file__).with_suffix(".cu")]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    pattern = r"properties for \w*?\d([a-z_]+)_kernel.*\n.* (\d+) bytes spill stores"
    spills = {kernel: int(size) for kernel, size in re.findall(pattern, done.stderr)}
    print(f"sm_{architecture}: {spills}")
    assert len(spills) == 7, done.stderr
    assert all(size <= ALLOWED.get(kernel, 0) for kernel, size in spills.items())
