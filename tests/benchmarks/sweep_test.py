"""sweep_test.py WORKERS: the benchmark's driver reads its flags, and reports what it measured."""

import json
import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

WORKERS = sys.argv.pop(1)
SWEEP = Path(__file__).resolve().parents[2] / "benchmarks" / "sweep.py"


sys.path.insert(0, str(SWEEP.parent))
import draw_sweep  # noqa: E402
import model  # noqa: E402
import tune  # noqa: E402
from report import Result  # noqa: E402


def sweep(*flags, workers=WORKERS, **settings):
    command = [sys.executable, "-B", SWEEP, "--workers", workers, "--space", "host", *flags]
    environment = os.environ | settings
    return subprocess.run(command, capture_output=True, text=True, check=False, env=environment)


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

    def test_reports_what_it_has_measured_when_it_is_stopped(self):
        with tempfile.TemporaryDirectory() as folder:
            worker = Path(folder, "host")
            worker.write_text("#!/bin/sh\necho result all_reduce blocking 8 1.5 0\nexec sleep 20\n")
            worker.chmod(0o755)
            command = [sys.executable, "-B", SWEEP, "--workers", folder, "--space", "host"]
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            with subprocess.Popen(command, text=True, **pipes) as driver:
                while driver.stderr.read(1) not in (".", ""):
                    pass
                driver.terminate()
                report, log = driver.communicate()
        self.assertEqual(driver.returncode, 1)
        self.assertRegex(report, r"float +1\.50")
        self.assertIn("was interrupted", log)

    def test_checks_every_collective_of_plenum_and_its_peer(self):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "results.json")
            done = sweep("-c", "all", "--sizes", "20", "9K", "-n", "1", "-g", "3", "--json", path)
            self.assertEqual(done.returncode, 0, done.stderr)
            rows = json.loads(path.read_text())["results"]
        self.assertEqual(len([row for row in rows if row["name"] == "plenum"]), 2 * 21)
        self.assertEqual([row for row in rows if row["wrong"]], [])

    def test_writes_a_tuning_that_loads_and_keeps_the_rest_of_the_file(self):
        quick = ["--sizes", "8", "4K", "-n", "2", "--only", "plenum"]
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "tuning.txt")
            path.write_text("my notes\n")
            self.assertIn("is no tuning file", sweep(*quick, "--tune", path).stderr)
            self.assertIn("my notes", sweep(*quick, PLENUM_TUNING=str(path)).stderr)

            kept = "Version=1\ngpu_links.8.packet_limit = 4K # mine\n"
            path.write_text(kept + "host.2.packet_limit = 77\n")
            self.assertEqual(sweep(*quick, "--tune", path).returncode, 0)
            self.assertRegex(path.read_text(), f"^{kept}host.2.packet_limit = (0|8|4096)\n$")
            self.assertEqual(sweep(*quick, PLENUM_TUNING=str(path)).returncode, 0)

    def test_finds_the_crossover_despite_an_outlier(self):
        packets = {8: 1.0, 16: 2.1, 32: 1.0, 64: 3.0, 128: 9.0}
        self.assertEqual(tune.crossover(packets, dict.fromkeys(packets, 2.0)), 32)
        self.assertEqual(tune.crossover(packets, dict.fromkeys(packets, 0.5)), 0)

    def test_fits_a_link_and_costs_the_chosen_schedule(self):
        link = model.Link.fitted({size: 10 + size / 2000 for size in (0, 1 << 20, 1 << 24)})
        self.assertEqual(link.round_bytes, 20_000)
        plan = model.Schedule.chosen(Path(WORKERS), 8, 8_000_000, link.round_bytes)
        self.assertEqual((plan.name, plan.peers), ("halving_doubling", 4))
        self.assertAlmostEqual(link.time(plan, 8_000_000), (6 + 1) * 10 + 1.75 * 4000)
        pair = model.Schedule.chosen(Path(WORKERS), 2, 8, link.round_bytes)
        self.assertEqual(pair.rounds, 1)

    @unittest.skipUnless(Path(WORKERS, "host_processes").exists(), "there is no MPI")
    def test_checks_every_path_of_the_host(self):
        done = sweep("--check", "--space", "host", "-g", "2", "--sizes", "4", "1004", "70004")
        self.assertEqual(done.returncode, 0, done.stdout)
        self.assertEqual(len(re.findall(r": [1-9]\d+ cells; all right", done.stdout)), 4)

    def test_reports_the_paths_that_are_wrong_or_missing(self):
        with tempfile.TemporaryDirectory() as folder:
            worker = Path(folder, "host")
            worker.write_text("#!/bin/sh\necho result gather blocking 4 1.0 2\n")
            worker.chmod(0o700)
            done = sweep("--check", "-g", "2", workers=folder)
        self.assertEqual(done.returncode, 1)
        self.assertIn("host, 2 threads, default: 1 cells; gather of 4 B is wrong", done.stdout)
        self.assertRegex(done.stdout, "host, 2 hosts, vector: 0 cells; .* was not built")
        self.assertIn("4 of 4 paths failed", done.stdout)

    def test_draws_speed_ups_over_the_best_right_peer(self):
        rows = [("plenum <x>", 8, 2.0, 0), ("MPI", 8, 1.0, 0), ("MPI", 8, 3.0, 0)]
        rows += [("plenum <x>", 64, 2.0, 0), ("MPI", 64, 8.0, 0), ("MPI", 64, 0.1, 5)]
        rows += [("plenum <x>", 128, 2.0, 1), ("MPI", 128, 8.0, 0), ("plenum <x>", 256, 2.0, 0)]
        results = [Result(name, "", "gather", "eager", 2, "float", *rest) for name, *rest in rows]
        curves = draw_sweep.curves_of(results)
        self.assertEqual(list(curves.values()), [[(8, 0.5), (64, 4.0)]])

        picture = ElementTree.fromstring(draw_sweep.draw(curves, "title"))
        self.assertEqual(picture.findall("{*}polyline")[-1].get("points"), "44.0,252.0 690.0,32.0")
        words = {each.text for each in picture.findall("{*}text")}
        self.assertLessEqual({"8 B", "64 B", "plenum <x>, gather, eager, float, 2 ranks"}, words)

    def test_names_a_mistake_in_the_flags(self):
        for flags, message in [
            (["-b", "lots"], "is no size"),
            (["-b", "2M", "-e", "1M"], "raise -e"),
            (["-f", "1"], "at least 2"),
            (["-i", "1", "-e", "1G"], "larger steps"),
            (["-g", "0"], "above 0"),
            (["--space", "host", "--mode", "beside-compute"], "needs a GPU"),
            (["--mode", "late-peer"], "needs a GPU"),
            (["-c", "after"], "need a GPU"),
            (["--only", "nobody"], "names no contender"),
        ]:
            with self.subTest(flags):
                done = sweep(*flags)
                self.assertEqual(done.returncode, 2)
                self.assertIn(message, done.stderr)


class OnGpu(unittest.TestCase):
    """Scripts stand in for the GPU's tools and for the workers, and log how they are called."""

    def sweep(self, *flags: str, gpus: int = 1, mps_status: int = 0) -> tuple[str, list[str]]:
        results = ["all_reduce eager 8", "all_reduce late-peer 16384", "after eager 8"]
        worker = 'echo "${0##*/} $1 $8${CUDA_MPS_PIPE_DIRECTORY:+ mps}" >>"$LOG"\n'
        ours = "".join(f"echo result {each} 2 0\n" for each in results)
        theirs = "".join(f"echo result {each} ${{NCCL_MAX_CTAS:-1}} 0\n" for each in results)
        scripts = {
            "nvidia-smi": "echo A GPU\n" * gpus,
            "nvidia-cuda-mps-control": f'echo "mps $*$(cat)" >>"$LOG"; exit {mps_status}',
            "mpirun": 'shift 4; exec "$@"',
            "device": worker,
            "device_processes": f"{worker}{ours}echo result after_kernel eager 8 3 0",
            "nccl_processes": worker + theirs,
        }
        with tempfile.TemporaryDirectory() as folder:
            for name, text in scripts.items():
                Path(folder, name).write_text(f"#!/bin/sh\n{text}\n")
                Path(folder, name).chmod(0o700)
            log = Path(folder, "log")
            settings = {"PATH": f"{folder}:{os.environ['PATH']}", "LOG": str(log)}
            settings |= {"CUDA_VISIBLE_DEVICES": "0,1", "CUDA_MPS_PIPE_DIRECTORY": ""}
            done = sweep("--space", "device", *flags, workers=folder, **settings)
            return done.stdout + done.stderr, log.read_text().splitlines()

    def test_runs_processes_under_a_daemon_that_it_quits(self) -> None:
        report, log = self.sweep()
        workers = ["device_processes plain", "device_processes buffer"]
        workers += ["nccl_processes plain"] * 2
        runs = [["mps -d", f"{each} 0 mps", "mps quit -t 5"] for each in workers]
        self.assertEqual(log, [line for run in runs for line in run])
        self.assertIn("ranks are processes, under MPS", report)
        self.assertRegex(report, r"100 ms late\n.*\n +2 +16384 +2.00 +0 +32.00 +16.00\n")
        self.assertIn("over after_kernel, in 1 cells: geometric mean 1.50", report)

    def test_starts_no_daemon_unless_processes_share_a_gpu(self) -> None:
        plain = ["--only", "plain"]
        self.assertEqual(self.sweep(*plain, "--no-mps")[1], ["device_processes plain 0"])
        self.assertEqual(self.sweep(*plain, gpus=2)[1], ["device_processes plain 0"])
        graphs = self.sweep("--only", "automatic", "--mode", "graph")
        self.assertEqual(graphs[1], ["device automatic 0"])

    def test_passes_the_ranks_of_a_host(self) -> None:
        flags = ["--placement", "hosts", "-g", "4", "--ranks-per-host", "2", "--no-mps"]
        started = self.sweep(*flags, "--only", "plenum")[1]
        self.assertEqual(started, ["device_processes plain 2", "device_processes buffer 2"])

    def test_names_the_way_out_if_the_daemon_does_not_start(self) -> None:
        self.assertIn("--no-mps runs without it", self.sweep(mps_status=1)[0])


unittest.main()
