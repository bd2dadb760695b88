"""Switches a running Python over to Ferry, as `ferry exec` does for a whole program.

There is no binding here: PyTorch, CuPy, mpi4py and the others work on Ferry's front ends.
"""

import ctypes
import os
import re
import subprocess
from pathlib import Path

__all__ = ["TooLateError", "activate"]

# Files that a client has bound itself to once they are loaded. Their names may carry a wheel's hash.
_REPLACED = re.compile(
    r"lib(nccl|mpi|mpi_abi|mpich|mpi_cray|nvshmem_host|cufftMp)(-[0-9a-f]+)?\.so[.0-9]*"
)


class TooLateError(RuntimeError):
    """A library that Ferry would replace has been loaded already."""


def _command() -> Path:
    for prefix in Path(__file__).resolve().parents:
        if (prefix / "bin/ferry").is_file() and (prefix / "lib/ferry").is_dir():
            return prefix / "bin/ferry"
    raise RuntimeError(f"ferry: the command is not installed with {__file__}. Install it again.")


def _ask(*arguments: str) -> str:
    # With no LD_PRELOAD, the answer names Ferry's libraries alone.
    variables = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    result = subprocess.run([_command(), *arguments], env=variables, capture_output=True)
    if result.returncode != 0:
        raise RuntimeError(os.fsdecode(result.stderr).strip())
    return os.fsdecode(result.stdout)


def _loaded_files() -> set[Path]:
    lines = os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines()
    return {Path(line[line.index("/") :]) for line in lines if "/" in line}


def activate() -> None:
    """Runs this process, and those that it starts, on Ferry. Call it before importing the client.

    It does nothing if Ferry is active already. It raises TooLateError, and changes nothing, if
    NCCL, an MPI, NVSHMEM or cuFFTMp has been loaded.
    """
    folder = Path(_ask("config", "--home").rstrip("\n")) / "lib"
    preloads = _ask("exec", "printenv", "LD_PRELOAD").rstrip("\n").split(":")
    libraries = [folder / entry for entry in preloads]
    loaded = _loaded_files()
    if loaded.issuperset(libraries):
        return
    rivals = sorted(
        str(file) for file in loaded if _REPLACED.fullmatch(file.name) and file.parent != folder
    )
    if rivals:
        raise TooLateError(
            f"ferry.activate() comes too late: this process has loaded {', '.join(rivals)}. "
            "Restart Python, or the notebook's kernel, and call it before importing PyTorch, "
            "mpi4py or any other client. Or start Python with `ferry exec python`."
        )
    variables = subprocess.check_output([_command(), "exec", "env", "-0"])
    for library in libraries:
        ctypes.CDLL(str(library), os.RTLD_GLOBAL)
    for variable in filter(None, variables.split(b"\0")):
        name, _, value = variable.partition(b"=")
        if name and os.environb.get(name) != value:
            os.environb[name] = value
