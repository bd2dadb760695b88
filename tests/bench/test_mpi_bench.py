"""The exchanges of mpi-bench, on host memory and a plain MPI."""

from __future__ import annotations

import json
import os
import subprocess
import unittest

from support import QUICK, run

OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}


def mpi_bench(arguments: str, ranks: int = 2, *prefix: str) -> subprocess.CompletedProcess[str]:
    launcher = [os.environ["TEST_MPIRUN"], "-n", str(ranks), *prefix]
    return run([*launcher, os.environ["TEST_MPI_BENCH"], *arguments.split(), *QUICK], **OPEN_MPI)


class Exchanges(unittest.TestCase):
    def test_each_reports_its_sizes(self) -> None:
        for arguments, sizes in (
            ("pingpong --sizes 8,1M", [8, 1 << 20]),
            ("window-put --sizes 8,1M", [8, 1 << 20]),
            ("window-get --sizes 8,1M", [8, 1 << 20]),
            ("pingpong-nonblocking --sizes 8,1M", [8, 1 << 20]),
            ("windowed --sizes 8,1M", [8, 1 << 20]),
            ("iallreduce --sizes 64", [64, 64]),
            ("halo-typed --sizes 24", [24 << 16]),
            ("halo-packed --sizes 24", [24 << 16]),
        ):
            with self.subTest(arguments):
                done = mpi_bench(f"{arguments} --json")
                self.assertEqual(done.returncode, 0, done.stderr)
                results = json.loads(done.stdout)["results"]
                self.assertEqual([result["bytes"] for result in results], sizes)

    def test_a_lost_message_fails_the_job(self) -> None:
        for exchange in ("pingpong", "halo-typed", "halo-packed"):
            with self.subTest(exchange):
                preload = f"LD_PRELOAD={os.environ['TEST_MPI_SPOIL']}"
                done = mpi_bench(f"{exchange} --sizes 8", 2, "env", preload)
                self.assertNotEqual(done.returncode, 0)
                self.assertIn("wrong result", done.stderr)

    def test_refusals(self) -> None:
        for arguments, ranks, message in (
            ("pingpong", 1, "takes an even number of ranks"),
            ("halo-typed", 4, "takes 2 ranks"),
            ("pingpong --in-place", 2, "only for allreduce"),
            ("halo-typed --sizes 12", 2, "not 12 bytes"),
        ):
            with self.subTest(arguments):
                done = mpi_bench(arguments, ranks)
                self.assertNotEqual(done.returncode, 0)
                self.assertIn(message, done.stderr)
