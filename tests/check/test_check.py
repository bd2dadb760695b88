"""`ferry check` on programs with and without their synchronisation."""

import json
import os
import shutil
import subprocess
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).parent
BUILD = Path(os.environ["TEST_BUILD"])
FERRY = BUILD / "cli" / "ferry"
MPIRUN = os.environ.get("TEST_MPIRUN")
PROGRAMS = BUILD / "tests" / "check"
RACE, INCOMPLETE = 66, 67
THROUGH_HOST = ("env", "FERRY_PATH=host-mailbox")
ENVIRONMENT = {
    **os.environ,
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
}


def run(*command):
    words = [str(word) for word in command]
    return subprocess.run(words, capture_output=True, text=True, timeout=120, env=ENVIRONMENT)


def on(ranks):
    return [FERRY, "check", "-n", ranks]


def under_mpirun(ranks):
    return [MPIRUN, "-n", ranks, FERRY, "check"]


def check(launch, *program):
    done = run(*launch, "--json", *program)
    start = done.stdout.find("{")
    assert start >= 0, done.stderr
    return done, json.JSONDecoder().raw_decode(done.stdout, start)[0]


class Checks(unittest.TestCase):
    def expect_clean(self, launch, *program):
        done, report = check(launch, *program)
        self.assertEqual(report, {"clean": True, "races": [], "unseen": []}, done.stderr)
        self.assertEqual(done.returncode, 0, done.stderr)

    def expect_race(self, launch, source, missing, *program):
        done, report = check(launch, *program)
        lines = source.read_text().splitlines()
        self.assertEqual((done.returncode, report["unseen"]), (RACE, []), done.stderr)
        self.assertIn(missing, [race["missing"] for race in report["races"]], report)
        for race in report["races"]:
            for access in race["accesses"]:
                file, _, line = access["place"].partition(":")
                self.assertEqual(file, source.name, report)
                statement = " ".join(lines[int(line) - 1 :]).partition(";")[2]
                self.assertTrue(statement.lstrip().startswith("/* RACE"), report)

    def check_cases(self, launch, source, programs):
        cases = [line.split() for line in run(programs[0]).stdout.splitlines()]
        self.assertTrue(cases)
        with ThreadPoolExecutor(6) as pool:
            for name, missing, racy, ordered in [
                (
                    name,
                    missing,
                    pool.submit(self.expect_race, launch, source, missing, programs[0], name),
                    pool.submit(self.expect_clean, launch, programs[1], name),
                )
                for name, missing in cases
            ]:
                with self.subTest(name, missing=missing):
                    racy.result()
                with self.subTest(name, ordered=True):
                    ordered.result()


class Host(Checks):
    @classmethod
    def setUpClass(cls):
        cls.folder = Path(tempfile.mkdtemp(suffix=" with a blank"))
        cls.addClassCleanup(shutil.rmtree, cls.folder)
        races = HERE / "host_races.c"
        cls.races = [cls.build(f"races{i}", races, "--check", f"-DORDERED={i}") for i in (0, 1)]
        cls.unchecked = cls.build("unchecked", races, "-DORDERED=0")
        cls.random = cls.build("random", HERE / "random_races.c", "--check", "-O2")

    @classmethod
    def build(cls, name, source, *options):
        oshcc = BUILD / "src" / "ferry" / "bin" / "oshcc"
        done = run(oshcc, "-fopenmp", f"-I{HERE.parent}", *options, source, "-o", cls.folder / name)
        assert done.returncode == 0, done.stderr
        return cls.folder / name

    def test_cases(self):
        self.check_cases(on(3), HERE / "host_races.c", self.races)

    def test_random_programs(self):
        verdicts = set()
        for seed in range(1, 41):
            done = run(*on(3), self.random, seed, 2)
            has_race = "has a race" in done.stdout
            verdicts.add(has_race)
            self.assertEqual(done.returncode, RACE if has_race else 0, (seed, done.stderr))
        self.assertEqual(verdicts, {False, True})

    def test_memory_does_not_grow_with_the_iterations(self):
        def peak_kib(phases):
            child = subprocess.Popen(
                [*map(str, on(3)), self.random, "0", str(phases)], stdout=subprocess.DEVNULL
            )
            _, status, usage = os.wait4(child.pid, 0)
            child.returncode = status
            self.assertEqual(status, 0)
            return usage.ru_maxrss

        self.assertLess(peak_kib(5000), peak_kib(50) + 512)

    def test_the_text_folds_repeats(self):
        done = run(*on(3), self.races[0], "put_and_load")
        self.assertEqual(done.returncode, RACE)
        self.assertRegex(
            done.stderr,
            r"^ferry: race on bytes 0-3 of rank \d's copy of an allocation \(32 bytes, "
            r"host_races.c:\d+\)\n(  rank \d, host: (read by a load|write by shmem_int_p)   "
            r"host_races.c:\d+\n){2}  Nothing orders them.*\nferry: 1 race, seen 3 times\n$",
        )

    def test_what_cannot_be_seen_is_not_clean(self):
        done, report = check(on(3), self.unchecked, "put_and_load")
        self.assertEqual((done.returncode, report["clean"]), (INCOMPLETE, False))
        self.assertIn("oshcc --check", report["unseen"][0])
        self.assertEqual(run(*on(1), "true").returncode, INCOMPLETE)
        done, report = check(on(1), "sh", "-c", "exit 5")
        self.assertEqual((done.returncode, report["clean"]), (5, False))
        self.assertEqual(run(*on(1), "no-such-program").returncode, 127)

    def test_cuda_without_the_sanitizer_api(self):
        simulated = (
            "env",
            "-uCUDA_VISIBLE_DEVICES",
            f"LD_LIBRARY_PATH={BUILD}/tests/sim",
            "SIM_OPEN_MEMORY=1",
        )
        done, report = check(on(2), *simulated, BUILD / "tests/nvshmem/sim/nvshmem_mirror", 2)
        self.assertEqual((done.returncode, report["races"]), (INCOMPLETE, []), done.stderr)
        self.assertIn("CUDA", report["unseen"][0])

    def test_calls_only(self):
        self.expect_clean([*on(3), "--calls-only"], self.races[0], "put_and_load")
        done, report = check([*on(3), "--calls-only"], self.unchecked, "two_puts")
        self.assertEqual((done.returncode, report["unseen"]), (RACE, []))
        self.assertIn("no -g", report["races"][0]["accesses"][0]["place"])

    def test_a_checked_build_runs_without_the_checker(self):
        done = run(FERRY, "run", "-n", 3, self.races[0], "openmp_tasks")
        self.assertEqual((done.returncode, done.stderr), (0, ""))

    def test_examples(self):
        examples = HERE.parents[1] / "examples"
        self.expect_clean(on(4), self.build("ring", examples / "shmem_ring.c", "--check"))
        for name in ("allreduce", "ring", "reshape"):
            self.expect_clean(on(4), "env", "CUDA_VISIBLE_DEVICES=", BUILD / "examples" / name)

    @unittest.skipUnless(MPIRUN, "there is no mpirun")
    def test_under_mpirun(self):
        source = HERE / "host_races.c"
        self.expect_race(under_mpirun(3), source, "barrier", self.races[0], "put_and_load")
        self.expect_clean(under_mpirun(3), self.races[1], "put_and_load")

    def test_bad_arguments(self):
        for arguments in ([], ["-n"], ["-n", "0", "true"], ["--jsn", "true"]):
            done = run(FERRY, "check", *arguments)
            self.assertEqual(done.returncode, 2)
            self.assertIn("ferry check --help", done.stderr)


class Gpu(Checks):
    races = [PROGRAMS / "gpu_races0", PROGRAMS / "gpu_races1"]
    examples = BUILD / "tests" / "nvshmem" / "gpu"

    def test_cases(self):
        self.check_cases(on(2), HERE / "gpu_races.cu", self.races)

    def test_a_late_upload(self):
        for prefix in ((), THROUGH_HOST):
            for options in ([], ["--calls-only"]):
                launch = [*prefix, *on(2), *options]
                done, report = check(launch, self.examples / "nvshmem_mirror", 3, "--no-barrier")
                self.assertEqual(done.returncode, RACE, done.stderr)
                names = {access["by"] for access in report["races"][0]["accesses"]}
                self.assertEqual(names, {"a CUDA copy", "a put in kernel mirror"})
                self.expect_clean(launch, self.examples / "nvshmem_mirror", 3)

    def test_examples(self):
        self.expect_clean(on(3), self.examples / "nvshmem_jacobi", 64, 10)
        for name in ("allreduce", "ring", "reshape"):
            self.expect_clean(on(2), BUILD / "examples" / name)

    @unittest.skipUnless(MPIRUN, "there is no mpirun")
    def test_mpi(self):
        programs = [PROGRAMS / "mpi_races0", PROGRAMS / "mpi_races1"]
        self.check_cases(under_mpirun(2), HERE / "mpi_races.c", programs)
