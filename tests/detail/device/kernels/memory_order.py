"""memory_order.py NVCC...: the kernels' PTX keeps the rules that matter only between GPUs.

On one GPU all ranks share an L2 cache, so a missing fence or a narrow scope goes unnoticed.
"""

import re
import subprocess
import sys
import tempfile
from itertools import dropwhile, pairwise
from pathlib import Path


def instructions(body):
    return re.findall(r"^\s*(?:@!?%\w+ +)?([a-z][\w.:]*)\b[^\n]*; *$", body, re.MULTILINE)


def ordered(instruction):
    return re.search(r"\.(relaxed|acquire|release|acq_rel|volatile)\b", instruction)


def follows(code, first, then):
    """Whether `then` comes after `first` with no other barrier or ordered access between."""
    marks = [each for each in code if ordered(each) or each.startswith("bar")]
    return any(a.startswith(first) and b.startswith(then) for a, b in pairwise(marks))


def check(kind, code, architecture):
    assert not [each for each in code if ".nc" in each], "a non-coherent load"
    if kind in ("plan", "channel", "message"):
        # Their counters have atomics too, all on a rank's own memory.
        code = [each for each in code if not each.startswith("atom.acq_rel.gpu.global")]
    for each in filter(ordered, code):
        assert re.fullmatch(r"fence\.acq_rel\.sys|(ld|st)\.\w+\.sys\.global\.u64", each), each

    # Atomics touch only a rank's own stripe states and counters, within its own GPU.
    atomics = {re.sub(r"\.global|\.shared", "", x) for x in code if x.startswith(("atom", "red"))}
    assert atomics <= {"atom.exch.b64", "atom.inc.u32", "atom.add.u64"}, atomics

    if architecture >= 90 and kind != "channel":
        memory = [each for each in code if re.match(r"griddep|(ld|st|atom)\.(?!param)", each)]
        if kind == "message":  # it first copies its parameters
            memory = list(dropwhile(lambda each: each.startswith("st.shared"), memory))
        assert memory[0] == "griddepcontrol.wait", "memory is touched before the stream allows it"
        early = memory[: len(memory) - memory[::-1].index("griddepcontrol.wait")]
        table_copy = r"griddepcontrol\.wait|(ld(\.global)?|st\.shared)(\.v2)?\.[bu]64"
        assert all(re.fullmatch(table_copy, each) for each in early), early

    if kind.endswith("single_launch"):
        assert not any(map(ordered, code)), "one launch for all waits for nobody"
    elif kind.endswith("one_shot"):
        assert "st.relaxed.sys.global.u64" in code
        assert "ld.relaxed.sys.global.u64" in code
        fences = 3 if kind == "one_shot" else 1
        assert code.count("fence.acq_rel.sys") >= fences, "a wipe and each side of a barrier fence"
    else:
        if kind == "message":
            # Its teams are parts of a block, and store a signature between barrier and release.
            code = [each.replace("barrier.", "bar.") for each in code if "st.relaxed" not in each]
        assert follows(code, "bar.sync", "st.release.sys"), "no barrier before the release"
        assert "ld.acquire.sys.global.u64" in code
        assert code.count("st.release.sys.global.u64") >= 2, "an exchange does not release"
        assert sum(each.startswith("bar.red.and") for each in code) >= 2, "no barrier after acquire"
        polls = code.count("ld.acquire.sys.global.u64")
        assert polls >= 2, "an exchange does not acquire"


for architecture in (75, 90):
    with tempfile.TemporaryDirectory() as folder:
        ptx = Path(folder, "kernels.ptx")
        source = Path(__file__).with_suffix(".cu")
        command = [*sys.argv[1:], f"-arch=sm_{architecture}", "-ptx", "-o", ptx, source]
        subprocess.run(command, check=True)
        text = ptx.read_text()
    assert ".func" not in text, "code outside the kernels would escape this check"
    kernels = re.findall(r"\.entry \w*?\d([a-z_]+)_kernel(.*?)\n}\n", text, re.DOTALL)
    local = ("fill_table", "copy_list", "clock")  # these touch no peer's memory
    kernels = [each for each in kernels if each[0] not in local]
    assert len(kernels) == 19
    for kind, body in kernels:
        check(kind, instructions(body), architecture)
    print(f"sm_{architecture}: {len(kernels)} kernels keep the rules")
