"""sweep_test.py WORKERS: the benchmark's driver reads its flags, and reports what it measured."""

import json
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

WORKERS = sys.argv.pop(1)
SWEEP = Path(__file__).resolve().parents[2] / "benchmarks" / "sweep.py"


def sweep(*flags):
    command = [sys.executable, "-B", SWEEP, "--workers", WORKERS, "--space", "host", *flags]
    return subprocess.run(command, capture_output=True, text=True, check=False)


class Sweep(unittest.TestCase):
    def test_measures_every_size_and_writes_json(self):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "results.json")
            flags = ["-b", "8", "-e", "2 KiB", "-f", "16", "-n", "2", "-g", "3"]
            done = sweep(*flags, "--only", "plenum", "floor", "--json", path)
            self.assertEqual(done.returncode, 0, done.stderr)
            rows = [
                row for row in json.loads(path.read_text())["results"] if row["name"] == "plenum"
            ]
        self.assertEqual(
            [(row["size"], row["wrong"]) for row in rows], [(8, 0), (128, 0), (2048, 0)]
        )
        for row in rows:
            self.assertAlmostEqual(row["busbw"], row["size"] / row["time_us"] / 1e3 * 4 / 3)
        self.assertIn("busbw", done.stdout)

    def test_checks_every_collective_of_plenum_and_its_peer(self):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "results.json")
            done = sweep("-c", "all", "--sizes", "20", "9K", "-n", "1", "-g", "3", "--json", path)
            self.assertEqual(done.returncode, 0, done.stderr)
            rows = json.loads(path.read_text())["results"]
        self.assertEqual(len([row for row in rows if row["name"] == "plenum"]), 2 * 19)
        self.assertEqual([row for row in rows if row["wrong"]], [])

    def test_names_a_mistake_in_the_flags(self):
        for flags, message in [
            (["-b", "lots"], "is no size"),
            (["-b", "2M", "-e", "1M"], "raise -e"),
            (["-f", "1"], "at least 2"),
            (["-i", "1", "-e", "1G"], "larger steps"),
            (["-g", "0"], "above 0"),
            (["--only", "nobody"], "names no contender"),
        ]:
            with self.subTest(flags):
                done = sweep(*flags)
                self.assertEqual(done.returncode, 2)
                self.assertIn(message, done.stderr)


unittest.main()
