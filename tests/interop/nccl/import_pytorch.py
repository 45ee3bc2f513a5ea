"""import_pytorch.py LIBRARY: PyTorch imports with LIBRARY preloaded, and then calls it."""

import os
import subprocess
import sys

PROGRAM = """
import ctypes
import torch
import torch.distributed

assert torch.distributed.is_nccl_available()
assert len(torch.cuda.nccl.unique_id()) == 128
process = ctypes.CDLL(None)
assert process.ncclCommSuspend(None, 0) != 0
process.ncclGetLastError.restype = ctypes.c_char_p
assert b"plenum" in process.ncclGetLastError(None)
print("PyTorch", torch.__version__, "imports")
"""

# With LD_BIND_NOW, any function that PyTorch needs and the library lacks is an error at once.
settings = {"LD_PRELOAD": sys.argv[1], "LD_BIND_NOW": "1", "NCCL_SOCKET_IFNAME": "lo"}
settings["NCCL_DEBUG"] = "VERSION"
output = subprocess.check_output(
    [sys.executable, "-c", PROGRAM], env=os.environ | settings, text=True
)
print(output, end="")
assert "+plenum" in output, "PyTorch has not made its id with this library"
