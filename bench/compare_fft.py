"""The fft case of compare.py: reshapes and transforms against their limits, and against FFTW."""

from __future__ import annotations

import shutil

from compare_jobs import FERRY, Comparison, Row, figure


def on_gpu(comparison: Comparison) -> None:
    jobs = [("reshape", 2, "time-sliced", 1.25), ("reshape", 4, "time-sliced", 1.25)]
    jobs += [("fft", 2, "time-sliced", 2.2), ("fft", 4, "time-sliced", 2.2)]
    if shutil.which("nvidia-cuda-mps-control"):
        jobs += [("fft", 2, "MPS", 1.6), ("fft", 4, "MPS", 1.6)]
    else:
        comparison.problems.append("MPS was left out: nvidia-cuda-mps-control is not in PATH.")
    jobs += [("reshape", 2, "through host", 1.3), ("fft", 2, "through host", 1.3)]
    rows: list[Row] = []
    for operation, ranks, mode, factor in jobs:
        arguments = [operation, "--memory", "device", "--shape", comparison.options.shape]
        arguments += ["--mps"] if mode == "MPS" else []
        report = comparison.ferry(ranks, arguments, mode == "through host", f"{operation} {mode}")
        for row in report.get("results", []):
            figures = [figure(row["time_us"]), f"{row['error']:.1e}", row["limit"] or "-"]
            outcome = comparison.within(row["time_us"], row["limit_us"], factor)
            limit = [figure(row["limit_us"]), str(factor)]
            rows.append([operation, str(ranks), mode, *figures, *limit, *outcome])
    comparison.show(
        f"Reshapes and transforms of {comparison.options.shape} complex64 (µs)",
        f"Operation,Ranks,Mode,{FERRY},Error,Limit,Its time,Target,Ratio,Outcome".split(","),
        rows,
    )


def on_host(comparison: Comparison) -> None:
    peer = comparison.options.fftw
    arguments = ["fft", "--shape", comparison.options.host_shape]
    rows: list[Row] = []
    for ranks in comparison.options.host_ranks:
        reports = [comparison.ferry(ranks, arguments, variant="host")]
        reports += [comparison.run(peer.name, ranks, [*peer.on(ranks), *arguments]) if peer else {}]
        own, other = (report["results"][0]["time_us"] if report else None for report in reports)
        speedup = other / own if own and other else None
        rows.append([str(ranks), *map(figure, (own, other, speedup))])
    comparison.show(
        f"Transform of {comparison.options.host_shape} complex64 on host memory (µs)",
        ["Ranks", FERRY, peer.name if peer else "FFTW", "Speed-up"],
        rows,
    )


def case_fft(comparison: Comparison) -> None:
    if comparison.options.has_gpu:
        on_gpu(comparison)
    on_host(comparison)
