"""The mpi case of compare.py: mpi-bench on a plain MPI with Ferry's layer, and on its peers."""

from __future__ import annotations

from collections.abc import Iterator

from compare_jobs import FERRY, LAYER, MIB, Comparison, Peer, figure, size_name, times_by_size

RANKS = 2
HALO_PIECES = 256 * 256
HOST_ROUNDS = 3


def with_layer(comparison: Comparison) -> Peer:
    *launcher, program = comparison.options.layer_mpi.command
    return Peer(LAYER, [*launcher, comparison.options.ferry, "exec", program])


def measure(
    comparison: Comparison, mpi: Peer, operation: str, memory: str, sizes: str, label: str = ""
) -> dict[int, float]:
    command = [*mpi.on(RANKS), operation, "--memory", memory, "--sizes", sizes]
    return times_by_size(comparison.run(mpi.name, RANKS, command, f"{operation} {memory} {label}"))


def against_cuda_aware(
    comparison: Comparison, operation: str, sizes: str
) -> Iterator[tuple[int, float, float | None, list[str]]]:
    """For each size: the bytes, the layer's time, the best peer's, and the row's first cells."""
    own = measure(comparison, with_layer(comparison), operation, "device", sizes)
    peers = comparison.options.cuda_mpi if own else []
    others = [measure(comparison, peer, operation, "device", sizes) for peer in peers]
    for size, time_us in own.items():
        times = [of_peer.get(size) for of_peer in others]
        best = min(filter(None, times), default=None)
        yield size, time_us, best, [size_name(size), *map(figure, (time_us, *times))]


def cuda_aware_heading(comparison: Comparison) -> list[str]:
    return ["Size", FERRY, *(peer.name for peer in comparison.options.cuda_mpi)]


def part_one_way(comparison: Comparison) -> None:
    results = against_cuda_aware(comparison, "pingpong", comparison.options.one_way_sizes)
    rows = [[*cells, *comparison.within(own, best, 1.1)] for _size, own, best, cells in results]
    comparison.show(
        "One way between device buffers (µs): within 1.1 times the best CUDA-aware MPI",
        [*cuda_aware_heading(comparison), "Ratio", "Outcome"],
        rows,
    )


def part_windows(comparison: Comparison) -> None:
    rows = [
        [call, *cells, *comparison.within(own, best, 1)]
        for call in ("put", "get")
        for _size, own, best, cells in against_cuda_aware(
            comparison, f"window-{call}", comparison.options.one_way_sizes
        )
    ]
    comparison.show(
        "A call and its flush on a device window (µs): no slower than the best CUDA-aware MPI",
        ["Call", *cuda_aware_heading(comparison), "Ratio", "Outcome"],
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
        measure(comparison, with_layer(comparison), operation, "device", "8,16,24")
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
            times = measure(comparison, mpi, operation, "host", sizes, str(turn))
            if not times:
                return fastest
            for size, time_us in times.items():
                best[size] = min(time_us, best.get(size, time_us))
    return fastest


def part_host(comparison: Comparison) -> None:
    rows = []
    for calls, operation, sizes, allowed in (
        ("Send and Recv", "pingpong", "8", 0.3),
        ("Isend and Irecv", "pingpong-nonblocking", "8", 0.3),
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
    "halo": part_halo,
    "host": part_host,
}


def case_mpi(comparison: Comparison) -> None:
    if not comparison.options.layer_mpi:
        comparison.say("The mpi case was left out: it needs --layer-mpi.\n")
        return
    for part in comparison.options.mpi_parts:
        PARTS[part](comparison)
