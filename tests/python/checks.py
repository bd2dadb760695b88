"""What every rank's script shares. Needs neither PyTorch nor CuPy."""

import ctypes
import faulthandler
import os
import tempfile
import time
import traceback
from collections.abc import Callable
from pathlib import Path

if "RANK" in os.environ:
    RANK, SIZE, LOCAL_RANK = (int(os.environ[key]) for key in ("RANK", "WORLD_SIZE", "LOCAL_RANK"))
else:
    from mpi4py.MPI import COMM_WORLD

    RANK, SIZE, LOCAL_RANK = COMM_WORLD.rank, COMM_WORLD.size, COMM_WORLD.rank
NEXT, PREVIOUS, LAST = (RANK + 1) % SIZE, (RANK - 1) % SIZE, SIZE - 1
RANKS = range(SIZE)
# The value of --gpus, and the options that go with it.
GPUS = os.environ.get("TEST_GPUS", "").split()

# A rank that crashes or hangs shows where.
faulthandler.enable()
faulthandler.dump_traceback_later(int(os.environ.get("TEST_TIMEOUT", "120")), exit=True)

started = time.monotonic()
current = "start-up"
failed = set()


def say(text):
    # One write, so that the ranks' lines do not mix.
    os.write(1, f"[{time.monotonic() - started:5.1f}] rank {RANK}: {text}\n".encode())


def expect(condition, complaint):
    """Goes on after a failure, so that this rank stays in step with the others."""
    if not condition:
        failed.add(current)
        say(f"FAILED {current}: {complaint}")


def run(*checks):
    global current
    for check in checks:
        current = check.__name__
        if RANK == 0:
            say(current)
        try:
            check()
        except Exception:
            expect(False, traceback.format_exc(limit=-4))


def report():
    """Prints the line that run.py looks for, and returns the exit status."""
    say(f"failed: {', '.join(sorted(failed))}" if failed else "every check passed")
    return int(bool(failed))


def share(make: Callable[[], bytes]) -> bytes:
    """Gives all ranks what rank 0 makes, once in a job of `ferry run`."""
    job = os.environ["TORCHELASTIC_RUN_ID"]
    paths = [Path(tempfile.gettempdir(), f"ferry-test-{job}-{rank}") for rank in RANKS]
    if RANK == 0:
        contents = make()
        for path in paths:
            path.with_suffix(".new").write_bytes(contents)
            path.with_suffix(".new").rename(path)
    while not paths[RANK].exists():
        time.sleep(0.01)
    contents = paths[RANK].read_bytes()
    paths[RANK].unlink()
    return contents


def require_ferry():
    """PyTorch may load its own NCCL too, but a lookup by symbol or by soname must find Ferry's."""

    class DlInfo(ctypes.Structure):
        _fields_ = [("path", ctypes.c_char_p), ("rest", ctypes.c_void_p * 3)]

    process, info = ctypes.CDLL(None), DlInfo()
    assert hasattr(process, "ncclAllReduce"), "Ferry is not preloaded"
    for library in (process, ctypes.CDLL("libnccl.so.2")):
        process.dladdr(library.ncclAllReduce, ctypes.byref(info))
        path = os.path.abspath(info.path.decode())
        assert "/ferry/lib/" in path, f"{path} serves NCCL"


def expect_words(text, *words):
    for word in words:
        expect(word in text, f"'{word}' is not in: {text}")
