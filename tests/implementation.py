"""implementation.py CXX...: with separate compilation, users' files stay clear of heavy headers."""

import subprocess
import sys

PUBLIC = ["plenum.hpp", "plan/plan.hpp", "plan/verify.hpp", "interop/any_communicator.hpp"]
HEAVY = ["boost/asio", "nlohmann/json", "detail/host/engine.hpp"]


def includes_of(headers):
    source = "".join(f"#include <plenum/{header}>\n" for header in headers)
    command = [*sys.argv[1:], "-DPLENUM_SEPARATE_COMPILATION", "-M", "-x", "c++", "-"]
    return subprocess.run(command, input=source, capture_output=True, text=True, check=True).stdout


users, implementation = includes_of(PUBLIC), includes_of(["implementation.hpp"])
for header in HEAVY:
    assert header in implementation, f"{header} is no longer part of the implementation"
    assert header not in users, f"users' files include {header}"
