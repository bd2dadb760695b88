"""Runs unmodified Python clients on Ferry, with the Python that runs this script.

Status 77 means that a package or the GPU is missing; TEST_REQUIRE_GPU=1 makes the second a failure.
TEST_TIMEOUT is each job's limit in seconds.
"""

import argparse
import ctypes
import importlib.util
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
SKIPPED = 77
EXPANDABLE = dict.fromkeys(
    ["PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF"], "expandable_segments:True"
)
POOLS = dict.fromkeys(EXPANDABLE, "backend:cudaMallocAsync")
NONBLOCKING = {"TORCH_NCCL_USE_COMM_NONBLOCKING": "1"}
BLOCKING_WAIT = {"TORCH_NCCL_BLOCKING_WAIT": "1"}
# Each of JAX's processes would take three quarters of a GPU that they share.
JAX_SHARES = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
# Open MPI's, for containers and small machines.
MPI_ANYWHERE = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}


class Job(NamedTuple):
    ranks: int
    script: str
    variables: dict = {}
    torchrun: bool = False
    mpi: bool = False
    gpus: str = ""  # the value of --gpus, and options that go with it


JOBS = {
    "torch.collectives.2": Job(2, "torch_collectives.py"),
    "torch.collectives.4.expandable": Job(4, "torch_collectives.py --eager", EXPANDABLE),
    "torch.collectives.2.nonblocking": Job(
        2, "torch_collectives.py --eager", EXPANDABLE | NONBLOCKING
    ),
    "torch.collectives.4.torchrun": Job(4, "torch_collectives.py", torchrun=True),
    "torch.training.2": Job(2, "torch_training.py --eager"),
    "torch.training.2.expandable": Job(2, "torch_training.py", EXPANDABLE),
    "torch.training.4": Job(4, "torch_training.py"),
    "torch.training.4.expandable": Job(4, "torch_training.py --eager", EXPANDABLE),
    "torch.training.4.machines": Job(4, "torch_training.py", {"FERRY_MACHINES": "2"}),
    "torch.collectives.4.machines": Job(4, "torch_collectives.py", {"FERRY_MACHINES": "2"}),
    "torch.store.2.machines": Job(2, "torchrun_store.py", {"FERRY_MACHINES": "2"}, torchrun=True),
    "torch.mismatch.4": Job(4, "torch_failures.py mismatch"),
    "torch.mismatch.2.blocking": Job(2, "torch_failures.py mismatch", BLOCKING_WAIT),
    "torch.death.4": Job(4, "torch_failures.py death"),
    "torch.death.2.blocking": Job(2, "torch_failures.py death", BLOCKING_WAIT),
    "torch.status.4": Job(4, "torch_status.py"),
    "torch.training.2.gpus": Job(2, "torch_training.py", torchrun=True, gpus="2 --no-peer-access"),
    "torch.training.4.gpus": Job(4, "torch_training.py", EXPANDABLE, torchrun=True, gpus="4"),
    "torch.collectives.2.gpus": Job(2, "torch_collectives.py --eager", gpus="2"),
    "torch.one_process.2": Job(1, "torch_one_process.py", EXPANDABLE, gpus="2 --no-peer-access"),
    "torch.one_process.3": Job(1, "torch_one_process.py", POOLS, gpus="3 --gpu-memory 2G"),
    "torch.one_process.4": Job(1, "torch_one_process.py", gpus="4"),
    "jax.one_process.2": Job(1, "jax_training.py", JAX_SHARES, gpus="2"),
    "jax.one_process.4": Job(1, "jax_training.py", JAX_SHARES, gpus="4"),
    "cupy.binding.2": Job(2, "cupy_binding.py"),
    "cupy.binding.4": Job(4, "cupy_binding.py"),
    "jax.training.2": Job(2, "jax_training.py", JAX_SHARES),
    "jax.training.4": Job(4, "jax_training.py", JAX_SHARES),
    "vllm.wrapper.2": Job(2, "vllm_wrapper.py"),
    "vllm.wrapper.4": Job(4, "vllm_wrapper.py"),
    "nvshmem.host.2": Job(2, "nvshmem_host.py mpi", MPI_ANYWHERE, mpi=True),
    "nvshmem.host.4": Job(4, "nvshmem_host.py emulated_mpi", MPI_ANYWHERE, mpi=True),
    "nvmath.distributed.2": Job(2, "nvmath_distributed.py", MPI_ANYWHERE, mpi=True),
    "nvmath.distributed.4": Job(4, "nvmath_distributed.py", MPI_ANYWHERE, mpi=True),
    "ctypes.lookups.3": Job(3, "lookups.py"),
}


def has_gpu():
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return driver.cuInit(0) == 0


def command(job, ferry):
    script, *arguments = job.script.split()
    program = [str(HERE / script), *arguments]
    if job.mpi:
        launcher = shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
        return [launcher, "-n", str(job.ranks), ferry, "exec", sys.executable, *program]
    if "vllm" in script:
        nccl = subprocess.check_output([ferry, "config", "--nccl"], text=True).rstrip("\n")
        start = [ferry, "run", "-n", str(job.ranks), "--no-preload"]
        return [*start, "env", f"VLLM_NCCL_SO_PATH={nccl}", sys.executable, *program]
    gpus = f"--gpus {job.gpus}".split() if job.gpus else []
    if not job.torchrun:
        return [ferry, "run", "-n", str(job.ranks), *gpus, "--keep-going", sys.executable, *program]
    script = shutil.which("torchrun", path=Path(sys.executable).parent)
    torchrun = [script] if script else [sys.executable, "-m", "torch.distributed.run"]
    # --standalone takes a free port, so that jobs can run side by side.
    where = ["--standalone", "--local-addr", "127.0.0.1"]
    return [ferry, "exec", *gpus, *torchrun, *where, "--nproc-per-node", str(job.ranks), *program]


def run(name, ferry):
    """Returns whether the job passed, and its log."""
    job, start = JOBS[name], time.monotonic()
    words = command(job, ferry)
    variables = {key: value for key, value in os.environ.items() if key not in EXPANDABLE}
    variables |= job.variables | {"PYTHONDONTWRITEBYTECODE": "1", "TEST_FERRY": ferry}
    variables["TEST_GPUS"] = job.gpus
    with subprocess.Popen(
        words, env=variables, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT, errors="replace",
    ) as process:  # fmt: skip
        try:
            # The ranks' own limit, which shows their stacks, starts after their imports.
            output, _ = process.communicate(timeout=int(os.environ.get("TEST_TIMEOUT", "120")) + 60)
        except subprocess.TimeoutExpired:
            process.terminate()
            output, _ = process.communicate()
    killed = job.script.endswith("death")
    passed = (
        process.returncode == (128 + signal.SIGKILL if killed else 0)
        and output.count("every check passed") == job.ranks - killed
    )
    line = shlex.join([f"{key}={value}" for key, value in job.variables.items()] + words)
    result = f"status {process.returncode} after {time.monotonic() - start:.0f} s"
    return passed, f"==== {name}: {line}\n{output}==== {name}: {result}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ferry", default="ferry", help="the command's path")
    parser.add_argument("--list", action="store_true", help="only print the jobs' names")
    parser.add_argument("-j", type=int, default=1, help="how many jobs run at once")
    parser.add_argument("jobs", nargs="*", help="names, or else parts of names; all by default")
    options = parser.parse_args()
    names = [
        name
        for name in JOBS
        if any(word == name if word in JOBS else word in name for word in options.jobs or [""])
    ]
    if not names:
        parser.error("there is no such job")
    if options.list:
        print(*names, sep="\n")
        return 0

    packages = sorted({name.split(".")[0] for name in names})
    packages += ["mpi4py"] * any(JOBS[name].mpi for name in names)
    missing = [package for package in packages if not importlib.util.find_spec(package)]
    if not has_gpu():
        print("There is no GPU.")
        return SKIPPED if os.environ.get("TEST_REQUIRE_GPU", "0") == "0" else 1
    if missing:
        print(f"{sys.executable} lacks {' and '.join(missing)}.")
        return SKIPPED

    results = {}
    with ThreadPoolExecutor(options.j) as pool:
        futures = {pool.submit(run, name, options.ferry): name for name in names}
        for future in as_completed(futures):
            results[futures[future]], log = future.result()
            print(log, flush=True)
    for name in names:
        print("ok     " if results[name] else "FAILED ", name)
    return int(not all(results.values()))


if __name__ == "__main__":
    sys.exit(main())
