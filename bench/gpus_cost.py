"""What --gpus adds to a kernel launch and to a PyTorch training step, on the last device.

Pairs of processes, without the layer and with it, take turns on four cores. A figure is the median
of the processes' medians. The step's batch is small, so that the host's time decides.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import PIPE

TURNS = 7


def time_steps() -> None:
    """Answers each line of input with a step's microseconds."""
    import torch

    torch.cuda.set_device(torch.cuda.device_count() - 1)
    layer = torch.nn.TransformerEncoderLayer(512, 8, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 6).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    inputs = torch.randn(4, 64, 512, device="cuda")
    for _ in sys.stdin:
        seconds = []
        for _ in range(9):
            start = time.perf_counter()
            optimizer.zero_grad()
            model(inputs).square().mean().backward()
            optimizer.step()
            torch.cuda.synchronize()
            seconds.append(time.perf_counter() - start)
        print(1e6 * statistics.median(seconds), flush=True)


def ask(process: "subprocess.Popen[str]") -> float:
    assert process.stdin and process.stdout
    print(file=process.stdin, flush=True)
    return float(process.stdout.readline())


def compare(title: str, ferry: Path, program: list[str], pairs: int) -> None:
    processes = [
        subprocess.Popen([ferry, "exec", *options, *program], stdin=PIPE, stdout=PIPE, text=True)
        for options in [[], ["--gpus", "4"]] * pairs
    ]
    with ThreadPoolExecutor(len(processes)) as pool:
        list(pool.map(ask, processes))
    for process in processes:
        for thread in os.listdir(f"/proc/{process.pid}/task"):
            os.sched_setaffinity(int(thread), sorted(os.sched_getaffinity(0))[-4:])
    turns = [[ask(process) for process in processes] for _ in range(TURNS)]
    with ThreadPoolExecutor(len(processes)) as pool:
        list(pool.map(subprocess.Popen.communicate, processes))
    times = [statistics.median(own) for own in zip(*turns)]
    without, within = times[::2], times[1::2]
    for own in without, within:
        title += f" | {statistics.median(own):.0f} ({min(own):.0f} to {max(own):.0f})"
    print(f"| {title} | {statistics.median(within) / statistics.median(without) - 1:+.1%} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="Ferry's build folder")
    parser.add_argument("--pairs", type=int, default=5)
    parser.add_argument("--step", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.step:
        time_steps()
        return
    ferry = options.build / "cli" / "ferry"
    print("| | Without | `--gpus 4` | Change |\n|---|---|---|---|")
    compare("Launch, in ns", ferry, [str(options.build / "bench" / "launch-cost")], options.pairs)
    step = [sys.executable, __file__, str(options.build), "--step"]
    compare("Step, in µs", ferry, step, options.pairs)


if __name__ == "__main__":
    main()
