"""`ferry status` names the rank that holds a DDP job up: asleep in its loader, stopped, or a step
short. A thread of rank 0 asks, as a user would from another terminal."""

import json
import os
import signal
import subprocess
import threading
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

import checks
import torch_job
from checks import RANK, RANKS

SLEEPER, STOPPED, SKIPPER = 1, 2, 3
PATIENCE_SECONDS = 20


def status(*options):
    command = [os.environ["TEST_FERRY"], "status", *options, str(os.getpid())]
    return subprocess.check_output(command, text=True)


def ask(name, words):
    """Asks until the conclusion has all the words, and then lets the job go on."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    conclusion = ""
    while time.monotonic() < deadline and not all(word in conclusion for word in words):
        time.sleep(0.3)
        conclusion = " ".join(json.loads(status("--json"))["conclusion"])
    checks.say(f"\n{status()}")
    checks.expect_words(conclusion, *words)
    os.kill(int(store.get(f"process {STOPPED}")), signal.SIGCONT)
    store.set(name, "")


def batches(before_second):
    for index in range(3):
        if index == 1:
            before_second()
        yield torch.randn(8, 64, device=device)


def train(name, words, before_second=lambda: None, skipped=None):
    asker = threading.Thread(target=ask, args=(name, words))
    if RANK == 0:
        asker.start()
    for index, batch in enumerate(batches(before_second)):
        if index != skipped:
            loss = model(batch).square().mean()
            loss.backward()
            dist.all_reduce(loss.detach())
            torch.cuda.synchronize()
    if skipped is not None:
        store.wait([name])
        model(batch).square().mean().backward()
        dist.all_reduce(loss.detach())
    if RANK == 0:
        asker.join()
    dist.barrier()


def sleeping_loader():
    words = ["waited", f"for rank {SLEEPER}, which last called", "torch_status.py:"]
    train("slept", words, lambda: RANK == SLEEPER and store.wait(["slept"]))


def stopped_rank():
    words = ["waited", f"for rank {STOPPED}, which stopped"]
    train("stopped", words, lambda: RANK == STOPPED and os.kill(os.getpid(), signal.SIGSTOP))


def skipped_step():
    words = ["waited", f"for rank {SKIPPER}, which last called", "torch_status.py:"]
    train("skipped", words, skipped=1 if RANK == SKIPPER else None)


device = torch_job.join(torch_job.parser(__doc__).parse_args())
store = dist.distributed_c10d._get_default_store()
store.set(f"process {RANK}", str(os.getpid()))
model = DistributedDataParallel(nn.Linear(64, 64, device=device))
assert SKIPPER in RANKS
checks.run(sleeping_loader, stopped_rank, skipped_step)
torch_job.leave()
