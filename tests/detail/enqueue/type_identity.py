"""identity.py INCLUDE COMPILER...: each compiler tells types apart, and all do so alike."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

include, *compilers = sys.argv[1:]
SOURCE = Path(__file__).with_name("identity_probe.cpp")


def digests(compiler, *flags):
    language = ["-x", "cu"] if compiler.endswith("nvcc") else []
    with TemporaryDirectory() as folder:
        probe = f"{folder}/probe"
        command = [compiler, "-std=c++20", f"-I{include}", *language, *flags, SOURCE, "-o", probe]
        subprocess.run(command, check=True)
        first, second = (subprocess.check_output(probe, text=True) for _ in range(2))
    assert first == second, "a digest depends on where the program is loaded"
    found = dict(line.split() for line in first.splitlines())
    assert len(set(found.values())) == len(found) == 14, (compiler, found)
    return {label: number for label, number in found.items() if label.startswith("named")}


expected = digests(compilers[0], "-fno-rtti", "-O2")
for compiler in compilers:
    # clang 14 has no digest for a padded `init`, so the first compiler that has one sets it.
    for label, number in digests(compiler).items():
        assert expected.setdefault(label, number) == number, (compiler, label)
    print("alike:", compiler)
if len(compilers) < 2:
    print("skipped: there is no second compiler")
    sys.exit(77)
