"""The mpi case of compare.py: mpi-bench on a plain MPI with Ferry's layer, and on its peers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from compare_jobs import (
    FERRY,
    LAYER,
    MIB,
    Comparison,
    Peer,
    Report,
    figure,
    size_name,
    times_by_size,
)

RANKS = 2
HALO_PIECES = 256 * 256
HOST_ROUNDS = 3
OVERLAP_TIMES = ("blocking", "nonblocking", "kernel", "together")
LEAST_OVERLAP = 0.8


class Job(NamedTuple):
    operation: str
    memory: str
    sizes: str


def with_layer(comparison: Comparison) -> Peer:
    *launcher, program = comparison.options.layer_mpi.command
    return Peer(LAYER, [*launcher, comparison.options.ferry, "exec", program])


def run(comparison: Comparison, mpi: Peer, ranks: int, job: Job, label: str = "") -> Report:
    command = [*mpi.on(ranks), job.operation, "--memory", job.memory, "--sizes", job.sizes]
    return comparison.run(mpi.name, ranks, command, f"{job.operation} {job.memory} {label}")


def measure(comparison: Comparison, mpi: Peer, job: Job, label: str = "") -> dict[int, float]:
    return times_by_size(run(comparison, mpi, RANKS, job, label))


def against_cuda_aware(
    comparison: Comparison, operation: str, sizes: str
) -> Iterator[tuple[int, float, float | None, list[str]]]:
    """For each count of ranks and each size: the bytes, the layer's time, the best peer's, and the
    row's first cells."""
    job = Job(operation, "device", sizes)
    for ranks in comparison.options.mpi_ranks:
        own = times_by_size(run(comparison, with_layer(comparison), ranks, job))
        peers = comparison.options.cuda_mpi if own else []
        others = [times_by_size(run(comparison, peer, ranks, job)) for peer in peers]
        for size, time_us in own.items():
            times = [of_peer.get(size) for of_peer in others]
            best = min(filter(None, times), default=None)
            yield (
                size,
                time_us,
                best,
                [str(ranks), size_name(size), *map(figure, (time_us, *times))],
            )


def cuda_aware_heading(comparison: Comparison) -> list[str]:
    return ["Ranks", "Size", FERRY, *(peer.name for peer in comparison.options.cuda_mpi)]


def show_no_slower(comparison: Comparison, title: str, operations: tuple[str, ...]) -> None:
    rows = [
        [operation, *cells, *comparison.within(own, best, 1)]
        for operation in operations
        for _size, own, best, cells in against_cuda_aware(
            comparison, operation, comparison.options.one_way_sizes
        )
    ]
    comparison.show(
        f"{title} (µs): no slower than the best CUDA-aware MPI",
        ["Exchange", *cuda_aware_heading(comparison), "Ratio", "Outcome"],
        rows,
    )


def part_one_way(comparison: Comparison) -> None:
    show_no_slower(comparison, "A message between device buffers", ("pingpong", "windowed"))


def part_windows(comparison: Comparison) -> None:
    title = "A call and its flush on a device window"
    show_no_slower(comparison, title, ("window-put", "window-get"))


def part_iallreduce(comparison: Comparison) -> None:
    job = Job("iallreduce", "device", comparison.options.mpi_allreduce_sizes)
    rows = []
    for ranks in comparison.options.mpi_ranks:
        by_size: dict[int, dict[str, float]] = {}
        for row in run(comparison, with_layer(comparison), ranks, job).get("results", []):
            by_size.setdefault(row["bytes"], {})[row["operation"]] = row["time_us"]
        for size, times in by_size.items():
            blocking, alone, kernel, together = (times[name] for name in OVERLAP_TIMES)
            overlap = 1 - (together - kernel) / alone
            outcome = comparison.verdict(overlap >= LEAST_OVERLAP) if size == 16 * MIB else "-"
            rows.append(
                [str(ranks), size_name(size), figure(blocking), figure(alone)]
                + comparison.within(alone, blocking, 1.1)
                + [figure(kernel), figure(together), f"{overlap:.0%}", outcome]
            )
    comparison.show(
        "MPI_Iallreduce and its wait on device memory (µs): within 1.1 times the blocking call, "
        f"and {LEAST_OVERLAP:.0%} hidden behind a kernel at 16 MiB under MPS",
        ["Ranks", "Size", "Blocking", "Non-blocking", "Ratio", "Outcome"]
        + ["Kernel", "Together", "Overlap", "Outcome"],
        rows,
    )


def allreduce_target(size: int) -> float:
    if size < MIB:
        return 1
    return 10 if size < 16 * MIB else 100


def part_allreduce(comparison: Comparison) -> None:
    sizes = comparison.options.mpi_allreduce_sizes
    rows = []
    for size, own, best, cells in against_cuda_aware(comparison, "allreduce", sizes):
        speedup = best / own if best else None
        wanted = allreduce_target(size)
        outcome = comparison.verdict(speedup >= wanted) if speedup else "no peer"
        rows.append([*cells, figure(speedup), figure(wanted), outcome])
    comparison.show(
        "MPI_Allreduce on device memory (µs)",
        [*cuda_aware_heading(comparison), "Speed-up", "Target", "Outcome"],
        rows,
    )


def part_halo(comparison: Comparison) -> None:
    typed, packed = (
        measure(comparison, with_layer(comparison), Job(operation, "device", "8,16,24"))
        for operation in ("halo-typed", "halo-packed")
    )
    rows = []
    for size, own in typed.items():
        by_hand = packed.get(size)
        cells = [size_name(size // HALO_PIECES), size_name(size), figure(own), figure(by_hand)]
        rows.append([*cells, *comparison.within(own, by_hand, 1.5)])
    comparison.show(
        "A strided halo of 256³ doubles on the layer (µs): within 1.5 times packing by hand",
        ["Piece", "Face", "Derived type", "By hand", "Ratio", "Outcome"],
        rows,
    )


def fastest_on_host(comparison: Comparison, operation: str, sizes: str) -> list[dict[int, float]]:
    """With the layer, and without. Jobs differ by as much as the target, so several take turns."""
    mpis = [with_layer(comparison), comparison.options.layer_mpi]
    fastest: list[dict[int, float]] = [{}, {}]
    for turn in range(HOST_ROUNDS):
        for mpi, best in zip(mpis, fastest):
            times = measure(comparison, mpi, Job(operation, "host", sizes), str(turn))
            if not times:
                return fastest
            for size, time_us in times.items():
                best[size] = min(time_us, best.get(size, time_us))
    return fastest


def part_host(comparison: Comparison) -> None:
    rows = []
    for calls, operation, sizes, allowed in (
        ("Send and Recv", "pingpong", "8", 0.1),
        ("Isend and Irecv", "pingpong-nonblocking", "8", 0.1),
        ("Allreduce", "allreduce", "64", 2),
    ):
        layered, alone = fastest_on_host(comparison, operation, sizes)
        for size in sorted(layered.keys() & alone.keys()):
            added = layered[size] - alone[size]
            figures = [figure(layered[size]), figure(alone[size]), f"{added:+.2f}", figure(allowed)]
            rows.append([calls, size_name(size), *figures, comparison.verdict(added <= allowed)])
    comparison.show(
        f"What the layer adds to {comparison.options.layer_mpi.name} on host memory (µs)",
        ["Calls", "Size", "With", "Without", "Added", "Target", "Outcome"],
        rows,
    )


PARTS = {
    "one-way": part_one_way,
    "windows": part_windows,
    "allreduce": part_allreduce,
    "iallreduce": part_iallreduce,
    "halo": part_halo,
    "host": part_host,
}


def case_mpi(comparison: Comparison) -> None:
    if not comparison.options.layer_mpi:
        comparison.say("The mpi case was left out: it needs --layer-mpi.\n")
        return
    for part in comparison.options.mpi_parts:
        PARTS[part](comparison)
