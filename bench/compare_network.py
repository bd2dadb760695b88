"""The network case of compare.py: machines that are namespaces, beside the MPIs and NCCL."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from compare_jobs import (
    FERRY,
    FRONT_END,
    MIB,
    Comparison,
    Row,
    figure,
    run_logged,
    size_name,
    times_by_size,
)

HERE = Path(__file__).resolve().parent
STREAM = "Bare stream"
STREAM_BYTES = 256 * MIB
Times = dict[str, dict[int, float]]  # by library and size


def on_machines(machines: int, gbits: int, ranks: int, launcher: str = "ferry") -> list[str]:
    return [str(HERE / "machines.sh"), str(machines), str(gbits), launcher, str(ranks)]


def programs(comparison: Comparison) -> Path:
    return Path(comparison.options.ferry).resolve().parents[1] / "bench"


def link_name(gbits: int) -> str:
    return f"{gbits} Gbit/s" if gbits else "unshaped"


def alternate(
    comparison: Comparison, ranks: int, commands: dict[str, Sequence[str]], variant: str
) -> Times:
    """The kernel's share varies from run to run, so the medians of runs in turn count."""
    runs: dict[str, list[dict[int, float]]] = {name: [] for name in commands}
    for run in range(comparison.options.network_runs):
        for name, command in commands.items():
            report = comparison.run(name, ranks, command, f"{variant} {run}")
            runs[name].append(times_by_size(report))
    return {
        name: {
            size: median(run[size] for run in own if size in run)
            for size in sorted(set().union(*own))
        }
        for name, own in runs.items()
    }


def judge(comparison: Comparison, own: float, best: float | None, wanted: float) -> Row:
    if best is None:
        return ["-", figure(wanted), "no peer"]
    return [figure(best / own), figure(wanted), comparison.verdict(best >= wanted * own)]


def find_mpis(comparison: Comparison) -> dict[str, str]:
    lines = (programs(comparison) / "launchers.txt").read_text().splitlines()
    pairs = (line.partition("=") for line in lines)
    return {family: launcher for family, _, launcher in pairs if Path(launcher).is_file()}


def on_host(comparison: Comparison) -> None:
    options, mpis = comparison.options, find_mpis(comparison)
    arguments = ["allreduce", "--sizes", options.network_sizes]
    rows, limits = [], []
    for machines in options.machines:
        for gbits in options.gbits:
            start = on_machines(machines, gbits, machines)
            commands: dict[str, Sequence[str]] = {
                FERRY: [*start, options.ferry, "bench", "-n", str(machines), *arguments]
            }
            for family, launcher in mpis.items():
                program = str(programs(comparison) / f"mpi-bench-{family}")
                launch = on_machines(machines, gbits, machines, launcher)
                commands[family] = [*launch, program, *arguments]
            if options.network_sizes.endswith("256M"):
                stream = [sys.executable, str(HERE / "bare_stream.py"), str(STREAM_BYTES)]
                commands[STREAM] = [*start, *stream]
            times = alternate(comparison, machines, commands, link_name(gbits))
            place = [str(machines), link_name(gbits)]
            for size, own in times[FERRY].items():
                others = [times[family].get(size) for family in mpis]
                best = min(filter(None, others), default=None)
                outcome = judge(comparison, own, best, 1.2 if size >= MIB else 1)
                rows.append([*place, size_name(size), *map(figure, (own, *others)), *outcome])
                if limit := times.get(STREAM, {}).get(size):
                    outcome = judge(comparison, own, limit, 0.9)
                    limits.append([*place, figure(own), figure(limit), *outcome])
    heading = ["Machines", "Link", "Size", FERRY, *mpis, "Speed-up", "Target", "Outcome"]
    comparison.show("All-reduce on host memory over TCP, a rank on each (µs)", heading, rows)
    if limits:
        heading = ["Machines", "Link", FERRY, STREAM, "Share", "Target", "Outcome"]
        comparison.show("256 MiB beside a stream of the same bytes (µs)", heading, limits)


def on_gpus(comparison: Comparison) -> None:
    options = comparison.options
    program = [str(programs(comparison) / "nccl-bench"), "allreduce", "--memory", "device"]
    program += ["--sizes", options.network_gpu_sizes]
    rows = []
    for gbits in options.gbits:
        start = [
            options.ferry,
            "run",
            "-n",
            "1",
            "--mps",
            "--no-preload",
            *on_machines(2, gbits, 4),
        ]
        commands: dict[str, Sequence[str]] = {
            FRONT_END: [*start, options.ferry, "exec", *program],
            "NCCL": [*start, "env", f"BENCH_NCCL_LIBRARY={options.nccl}", *program],
        }
        times = alternate(comparison, 4, commands, f"device {link_name(gbits)}")
        for size, own in times[FRONT_END].items():
            other = times["NCCL"].get(size)
            figures = [figure(own), figure(other), *judge(comparison, own, other, 1)]
            rows.append([link_name(gbits), size_name(size), *figures])
    heading = ["Link", "Size", FERRY, "NCCL", "Speed-up", "Target", "Outcome"]
    comparison.show(
        "All-reduce on GPU memory over TCP, 2 machines of 2 ranks, MPS (µs)", heading, rows
    )


def at_start(comparison: Comparison) -> None:
    program = str(programs(comparison) / "startup-cost")
    few, many = comparison.options.startup_ranks
    commands: dict[str, Sequence[str]] = {
        f"{FERRY} on {ranks}": [program, str(ranks), str(max(ranks // 16, 2))]
        for ranks in (few, many)
    }
    times = [own.get(0) for own in alternate(comparison, many, commands, "start").values()]
    outcome = comparison.within(times[1], times[0], 1.25 * many / few) if times[1] else ["-", "-"]
    heading = [f"{few} ranks", f"{many} ranks", "Ratio", "Outcome"]
    row = [*map(figure, times), *outcome]
    comparison.show("Start-up, with 16 ranks to a posed machine (µs)", heading, [row])


def why_unsupported(comparison: Comparison) -> str:
    """UCX and namespaces are optional, so their lack is no failure."""
    options = comparison.options
    log: Path = options.out / "network-trial.log"
    if run_logged([*on_machines(2, 0, 2), "true"], log, options.timeout) and (
        "did not use the network" not in log.read_text(errors="replace")
    ):
        return "network namespaces cannot be made here"
    trial = [options.ferry, "bench", "allreduce", "-n", "2", "--sizes", "4"]
    run_logged([*on_machines(2, 0, 2), *trial], log, options.timeout)
    return log.read_text(errors="replace").partition("not supported: ")[2].partition("\n")[0]


def case_network(comparison: Comparison) -> None:
    if not comparison.options.cases:
        comparison.say("The network case was left out: name it.\n")
    elif reason := why_unsupported(comparison):
        comparison.say(f"The network case was left out: {reason}\n")
    else:
        on_host(comparison)
        if comparison.options.nccl:
            on_gpus(comparison)
        at_start(comparison)
