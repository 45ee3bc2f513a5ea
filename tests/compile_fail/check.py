"""check.py SOURCE COMPILER...: each mistake in SOURCE fails to compile, with its message.

A mistake is a branch `#if MISTAKE == n  // message`. With none chosen, the file must compile.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

source, *compiler = sys.argv[1:]

folder = tempfile.TemporaryDirectory()
if source.endswith(".cpp"):
    header = Path(folder.name, "precompiled.hpp")
    header.write_text(Path(source).read_text().partition("\n")[0])
    subprocess.run([*compiler, "-x", "c++-header", header], check=True)
    compiler += ["-include", header, "-fsyntax-only"]


def compile_with(mistake):
    command = [*compiler, f"-DMISTAKE={mistake}", source]
    return subprocess.run(command, capture_output=True, text=True, check=False)


control = compile_with(0)
assert control.returncode == 0, control.stderr

mistakes = re.findall(r"if MISTAKE == (\d+) +// (.+)", Path(source).read_text())
assert mistakes
for number, message in mistakes:
    result = compile_with(number)
    errors = [line for line in result.stderr.splitlines() if re.search(r"\berror\b.*:", line)]
    assert result.returncode != 0, f"mistake {number} compiled"
    assert re.search(message, errors[0]), f"mistake {number} does not begin so:\n{result.stderr}"
    print(f"refused: {message}")
