"""Every folder includes only itself and those below it in the architecture page's table."""

import re
from pathlib import Path

root = Path(__file__).resolve().parents[1]
page = (root / "docs/architecture.md").read_text()
table = page.split("## Layers")[1].split("\n## ")[0]
rows = [re.findall(r"`(\S+/)`", line.split("|")[1]) for line in table.splitlines() if "|" in line]
depths = {folder: depth for depth, row in enumerate(rows) for folder in row}


def depth_of(header):
    """The umbrella headers, all but one of which are in no folder, are above all."""
    if "/" not in header or header.endswith("device_implementation.cuh"):
        return -1
    folders = [folder for folder in depths if header.startswith(folder)]
    assert folders, f"the table lacks the folder of {header}"
    return depths[max(folders, key=len)]


upward = []
headers = [path for path in (root / "include/plenum").rglob("*") if path.is_file()]
for path in headers:
    header = path.relative_to(root / "include/plenum").as_posix()
    for included in re.findall(r"^#include <plenum/(.+)>", path.read_text(), re.MULTILINE):
        builds_on_umbrella = header.startswith("interop/") and "/" not in included
        if depth_of(included) < depth_of(header) and not builds_on_umbrella:
            upward.append(f"{header} includes {included}")
assert not upward, "\n".join(upward)
print(f"the includes of {len(headers)} headers point down")
