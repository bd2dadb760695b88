"""What --gpus adds to a kernel launch and to a PyTorch training step, on the last device.

Each program runs without the layer and with it, in turns, on one core. A figure is the median of
the runs' medians. The step's batch is small, so that the host's time decides.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path


def time_step() -> float:
    import torch

    torch.cuda.set_device(torch.cuda.device_count() - 1)
    layer = torch.nn.TransformerEncoderLayer(512, 8, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 6).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    inputs = torch.randn(4, 64, 512, device="cuda")
    seconds = []
    for _ in range(100):
        start = time.perf_counter()
        optimizer.zero_grad()
        model(inputs).square().mean().backward()
        optimizer.step()
        torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
    return 1e6 * statistics.median(seconds[10:])


def compare(title: str, ferry: Path, program: list[str], runs: int) -> None:
    times: list[list[float]] = [[], []]
    for _ in range(runs):
        for own, options in zip(times, ([], ["--gpus", "4"])):
            own.append(float(subprocess.check_output([ferry, "exec", *options, *program])))
    without, within = map(statistics.median, times)
    spreads = (f"{statistics.median(own):.0f} ({min(own):.0f} to {max(own):.0f})" for own in times)
    print(f"| {title} |", " | ".join(spreads), f"| {within / without - 1:+.1%} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="Ferry's build folder")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--step", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.step:
        print(time_step())
        return
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    ferry = options.build / "cli" / "ferry"
    print("| | Without | `--gpus 4` | Change |\n|---|---|---|---|")
    compare("Launch, in ns", ferry, [str(options.build / "bench" / "launch-cost")], options.runs)
    step = [sys.executable, __file__, str(options.build), "--step"]
    compare("Step, in µs", ferry, step, options.runs)


if __name__ == "__main__":
    main()
