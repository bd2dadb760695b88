"""Times PyTorch's uses of sends and receives: a two-stage pipeline, and an uneven all-to-all.

    FERRY_PATH=device-mailbox ferry run --mps -n 2 python bench/torch_messages.py

The pipeline takes 8 microbatches of 64 KiB through 1F1B, with one linear layer in each stage. The
all-to-all has splits of 0.5 to 1.5 times the size. A figure is the median of the slowest rank's
loops, and a wrong result fails the job.
"""

import os
import statistics
import sys
import time
from collections.abc import Callable

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed import pipelining

WIDTH, ROWS, MICROBATCHES = 1024, 16, 8
SPLIT_BYTES = (1 << 10, 1 << 20)
LOOPS = 5


def microseconds(step: Callable[[], object], calls: int) -> float:
    seconds = []
    for _ in range(1 + LOOPS):
        start = time.perf_counter()
        for _ in range(calls):
            step()
        torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
    slowest = torch.tensor(seconds[1:], device="cuda")
    dist.all_reduce(slowest, dist.ReduceOp.MAX)
    return 1e6 * float(statistics.median(slowest.tolist())) / calls


def time_pipeline(rank: int, device: torch.device) -> float:
    torch.manual_seed(0)
    layers = nn.Sequential(*(nn.Linear(WIDTH, WIDTH, device=device) for _ in range(2)))
    inputs, targets = torch.randn(2, MICROBATCHES * ROWS, WIDTH, device=device)
    stage = pipelining.PipelineStage(layers[rank], rank, 2, device)
    schedule = pipelining.Schedule1F1B(stage, MICROBATCHES, nn.functional.mse_loss)

    def step() -> torch.Tensor:
        return schedule.step(inputs) if rank == 0 else schedule.step(target=targets)

    outputs = step()
    if rank == 1 and not torch.allclose(outputs, layers(inputs), atol=1e-4):
        sys.exit("The pipeline's outputs differ from one process's")
    return microseconds(step, 10)


def time_all_to_all(rank: int, size: int) -> float:
    def count(sender: int, receiver: int) -> int:
        return size // 4 * (1 + (sender + 2 * receiver) % 3) // 2

    sent_counts = [count(rank, peer) for peer in range(2)]
    received_counts = [count(peer, rank) for peer in range(2)]
    sent = torch.full((sum(sent_counts),), float(rank), device="cuda")
    received = torch.full((sum(received_counts),), -1.0, device="cuda")
    result = microseconds(
        lambda: dist.all_to_all_single(received, sent, received_counts, sent_counts), 200
    )
    if any((part != peer).any() for peer, part in enumerate(received.split(received_counts))):
        sys.exit("The all-to-all's result is wrong")
    return result


def main() -> None:
    if os.environ.get("WORLD_SIZE") != "2":
        sys.exit(f"This needs 2 ranks.\n\n{__doc__}")
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    torch.cuda.set_device(device)
    dist.init_process_group("nccl", device_id=device)
    rank = dist.get_rank()
    times = {"A pipeline's step": time_pipeline(rank, device)}
    for size in SPLIT_BYTES:
        times[f"all_to_all_single, {size >> 10} KiB"] = time_all_to_all(rank, size)
    if rank == 0:
        print("| Call | µs |\n| --- | --- |")
        for name, value in times.items():
            print(f"| {name} | {value:,.1f} |")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
