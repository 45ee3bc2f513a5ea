"""verify_plan.py COMMAND: checks the exit status and output for sound, wrong and missing plans."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path


def copy(source, destination):
    return {
        "name": "copy",
        "src_buff": [{"type": "i", "index": source, "size": 1}],
        "dst_buff": [{"type": "o", "index": destination, "size": 1}],
    }


def plan(*operations):
    block = {"id": 0, "channels": [], "ops": operations}
    chunks = {"input_chunks": 2, "output_chunks": 2, "scratch_chunks": 0}
    rank = {"id": 0, **chunks, "channels": [], "remote_buffers": [], "threadblocks": [block]}
    kind = {"collective": "allreduce", "protocol": "Simple", "inplace": False}
    return json.dumps({"name": "alone", **kind, "gpus": [rank]})


def verify(*files):
    done = subprocess.run([sys.argv[1], *files], cwd=folder, capture_output=True, text=True)
    print(done.stdout + done.stderr)
    return done.returncode, done.stdout.splitlines()


with tempfile.TemporaryDirectory() as folder:
    Path(folder, "sound.json").write_text(plan(copy(0, 0), copy(1, 1)))
    Path(folder, "swapped.json").write_text(plan(copy(0, 1), copy(1, 0)))

    status, [sound] = verify("sound.json")
    assert status == 0

    status, [wrong, missing, last] = verify("swapped.json", "missing.json", "sound.json")
    assert status == 1
    assert "swapped.json" in wrong and "output chunk 0 of rank 0 ends as input chunk 1" in wrong
    assert "missing.json" in missing and "No such file" in missing
    assert last == sound

    assert verify() == (2, [])
