"""The tables of bench/compare.py, and how it copes with jobs that fail."""

from __future__ import annotations

import json
import os
import shlex
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

from support import FERRY, QUICK, SIMULATED, run

SCRIPT = Path(__file__).parents[2] / "bench" / "compare.py"
SMALL = "--gpu-ranks 2 --host-ranks 1 --small-sizes 64 --large-sizes 64K --host-sizes 64,1M"
SMALL += " --shape 8x8x8 --host-shape 8x8x8 --stencil-sizes 64"
# Anything that prints the harness's JSON can be a peer.
TWIN = f"Twin={shlex.quote(FERRY)} bench -n {{ranks}}"
OUTCOME = r" \| (met|\*\*missed\*\*) \|\n"


class Comparing(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.out = Path(folder.name)

    def compare(self, *arguments: str, **variables: str) -> subprocess.CompletedProcess[str]:
        command = [sys.executable, str(SCRIPT), "--ferry", FERRY, "--out", str(self.out)]
        return run([*command, *QUICK, *SMALL.split(), *arguments], **SIMULATED, **variables)

    def compare_under_mps(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        """With a mock of the daemon, and Ferry's own front end as NCCL."""
        control = self.out / "nvidia-cuda-mps-control"
        mock = Path(__file__).parents[1] / "cli" / "mock_mps.sh"
        control.write_text(
            f'#!/bin/sh\ncd "$(dirname "$0")" && exec {shlex.quote(str(mock))} "$@"\n'
        )
        control.chmod(0o755)
        twin = str(Path(FERRY).parents[1] / "src" / "ferry" / "lib" / "libnccl.so.2")
        return self.compare(
            *(*arguments, "--concurrent-sizes", "128", "--nccl", twin),
            PATH=f"{self.out}:{os.environ['PATH']}",
            SIM_MPS="1",
        )


class Messages(Comparing):
    def test_every_pattern_has_its_target(self) -> None:
        sizes = ["--uneven-sizes", "1K", "--message-sizes", "64", "--timeout", "120"]
        done = self.compare_under_mps("messages", *sizes, "--earlier-ferry", FERRY)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        three = r"( \| [\d.,e+-]+){3}"
        for call, size, ending in (
            ("ring", "128 B", f"1.3{OUTCOME}"),
            ("uneven", "1 KiB", f"1.3{OUTCOME}"),
            ("halo", "64 B", f"1.3{OUTCOME}"),
            ("halo, graph", "64 B", f"1.3{OUTCOME}"),
            ("allreduces", "64 B", f"1{OUTCOME}"),
            ("pingpong", "64 B", r"- \| no target"),
            ("messages, 1000", "64 B", r"- \| no target"),
        ):
            row = rf"\| 2 \| {call} \| {size}"
            self.assertRegex(done.stdout, rf"\| peer access {row}{three} \| {ending}")
            self.assertRegex(done.stdout, rf"\| through host {row} .* no peer \|")
        for row in (
            r"through host \| 2 \| 64 B",
            r"time-sliced \| host-mailbox \| 64 B",
            r"MPS \| direct \| 64 B",
            r"host \| 2 \| ring \| 128 B",
        ):
            self.assertRegex(done.stdout, rf"\| {row}{three}{OUTCOME}")


class Network(Comparing):
    def test_it_is_left_out_only_without_ucx_or_namespaces(self) -> None:
        small = "--machines 2 --gbits 0 --network-runs 1 --network-sizes 64 --startup-ranks 2,4"
        done = self.compare("network", *small.split())
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        if "namespaces cannot be made" in done.stdout:
            self.skipTest("network namespaces cannot be made here")
        if b"libucp.so" not in (Path(FERRY).parents[1] / "src" / "libferry.so").read_bytes():
            self.assertRegex(done.stdout, "The network case was left out: .* needs UCX")
        else:
            self.assertRegex(done.stdout, r"\| 2 \| unshaped \| 64 B( \| [\d.,]+)+ \|")
            self.assertRegex(done.stdout, r"Outcome \|\n.*\n(\| [\d.,]+ ){3}\|")


class Compare(Comparing):
    def test_every_case_has_a_table_and_raw_results(self) -> None:
        done = self.compare("--mpi", TWIN, "--cuda-mpi", TWIN, "--nccl-sizes", "64")
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        self.assertEqual(done.stdout.count("### "), 10)
        self.assertIn("The mpi case was left out", done.stdout)
        self.assertEqual((self.out / "report.md").read_text(encoding="utf-8"), done.stdout)
        self.assertIn("s] host: Twin, 1 ranks", done.stderr)
        lines = ElementTree.parse(self.out / "plot.svg").findall(".//{*}polyline")
        self.assertEqual(len(lines), 3)  # Ferry, its limit and its twin, on host memory
        self.assertRegex(done.stdout, r"\| time-sliced \| 64 B \| [\d.,]+ \| - ")
        self.assertRegex(done.stdout, r"\| 2 \| 64 B( \| [\d.,e+-]+){4} \| 10" + OUTCOME)
        self.assertRegex(done.stdout, r"\| 2 \| alltoall \| 64 KiB( \| [\d.,]+){3}" + OUTCOME)
        self.assertRegex(done.stdout, r"\| 2 \| host-mailbox( \| [\d.,]+){4}" + OUTCOME)
        self.assertRegex(
            done.stdout, r"\| fft \| 2 \| through host \|.* pinned copies .*" + OUTCOME
        )
        raw = json.loads((self.out / "through-host-ferry-2-host-mailbox.json").read_text())
        self.assertEqual(raw["path"], "host-mailbox")

    def test_ranks_that_run_at_the_same_time(self) -> None:
        done = self.compare_under_mps("concurrent")
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        for call, target in (("allreduce, float32", "1.5"), ("allgather, float32", "1")):
            figures = rf"( \| [\d.,]+){{3}} \| {target}{OUTCOME}"
            self.assertRegex(done.stdout, rf"\| peer access \| 2 \| {call} \| 128 B{figures}")
        self.assertRegex(done.stdout, r"\| through host \| 2 \| allreduce, graph \|.* no peer \|")
        self.assertRegex(done.stdout, r"\| Registered memory \| 2 \| 64 KiB \|.*" + OUTCOME)
        raw = json.loads((self.out / "concurrent-ferry-2-registered.json").read_text())
        self.assertEqual(raw["results"][0]["algorithm"], "packets")

    def test_the_best_peer_decides(self) -> None:
        def peer(name: str, small_us: float, large_us: float) -> list[str]:
            rows = [{"bytes": 64, "time_us": small_us}, {"bytes": 1 << 20, "time_us": large_us}]
            printed = json.dumps({"library": name, "gpu": None, "results": rows})
            return ["--mpi", f"{name}=printf '%s\\n' noise '{printed}' {{ranks}}"]

        done = self.compare("host", *peer("Slow", 1e12, 1e12), *peer("Mixed", 1e12, 1e-9))
        self.assertRegex(done.stdout, r"\| 64 B \|.* \| 1 \| met \|")
        self.assertRegex(done.stdout, r"\| 1 MiB \|.* \| 1.3 \| \*\*missed\*\* \|")
        self.assertIn("1 met and 1 missed", done.stdout)

    def test_failed_peers_are_reported_and_not_fatal(self) -> None:
        done = self.compare(
            *("host", "--timeout", "5"),
            *("--mpi", "Broken=sh -c 'echo no licence; exit 3' {ranks}"),
            *("--mpi", "Stuck=sh -c 'sleep 600' {ranks}"),
            *("--mpi", "Absent=/no/such/mpirun {ranks}"),
        )
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        self.assertIn("Broken, 1 ranks: exited with status 3. no licence", done.stdout)
        self.assertIn("Stuck, 1 ranks: timed out after 5 s", done.stdout)
        self.assertIn("Absent, 1 ranks: could not start", done.stdout)
        self.assertIn("| no peer |", done.stdout)

    def test_a_failure_of_ferry_is_fatal(self) -> None:
        done = self.compare("large", "--large-sizes", "0")
        self.assertEqual(done.returncode, 1)
        self.assertIn("Ferry, 2 ranks: exited with status 2", done.stdout)

    def fake_mpi(self, option: str, name: str, factor: float) -> list[str]:
        program = Path(__file__).with_name("fake_mpi.py")
        words = [sys.executable, str(program), str(factor), "{ranks}", "mpi-bench"]
        return [option, f"{name}={shlex.join(words)}"]

    def test_the_targets_of_the_mpi_layer(self) -> None:
        done = self.compare(
            "mpi",
            *self.fake_mpi("--layer-mpi", "Plain", 1),
            *self.fake_mpi("--cuda-mpi", "Slow", 1000),
            *self.fake_mpi("--cuda-mpi", "Fast", 1.9),
        )
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        for row in (
            "| windowed | 4 | 64 B | 2 | 1,000 | 1.9 | 1.05 | **missed** |",
            "| 2 | 16 MiB | 2 | 2.5 | 1.25 | **missed** | 3 | 3.25 | 90% | met |",
            "| 64 B | 2 | 1,000 | 1.9 | 0.95 | 1 | **missed** |",
            "| 1 MiB | 2 | 1,000 | 1.9 | 0.95 | 10 | **missed** |",
            "| 16 MiB | 2 | 1,000 | 1.9 | 0.95 | 100 | **missed** |",
            "| 16 B | 1 MiB | 2 | 2 | 1.00 | met |",
            "| Isend and Irecv | 64 B | 2 | 1 | +1.00 | 0.1 | **missed** |",
            "| Allreduce | 64 B | 2 | 1 | +1.00 | 2 | met |",
        ):
            self.assertIn(row, done.stdout)
        log = (self.out / "mpi-ferry-s-mpi-layer-2-pingpong-device.log").read_text()
        self.assertIn(f" 2 {shlex.quote(FERRY)} exec mpi-bench pingpong ", log)

    def test_a_failure_of_the_mpi_layer_is_fatal(self) -> None:
        done = self.compare("mpi", "--layer-mpi", "Plain=false {ranks} mpi-bench")
        self.assertEqual(done.returncode, 1)
        self.assertIn("Ferry's MPI layer, 2 ranks: exited with status 1", done.stdout)

    def test_bad_arguments(self) -> None:
        self.assertEqual(self.compare("medium").returncode, 2)
        self.assertEqual(self.compare("--mpi-parts", "two-way").returncode, 2)
        self.assertEqual(self.compare("--mpi", "mpirun").returncode, 2)
