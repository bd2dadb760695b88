#!/usr/bin/env python3
"""Runs Ferry and its peers on each speed target, and prints the outcome as Markdown tables.
They also go to report.md in --out, beside plot.svg.

A peer's COMMAND starts its ranks and ends where the benchmark's arguments begin. {ranks} stands
for their number, and env(1) can set variables: 'mpirun -n {ranks} build/bench/mpi-bench-mpich'.

The exit status is 1 if a job of Ferry's failed. Missed targets and failed peers are only reported.
"""

from __future__ import annotations

import argparse
import json
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import compare_cases
import compare_concurrent
import compare_fft
import compare_messages
import compare_mpi
import compare_network
import compare_nvshmem
from compare_jobs import Comparison, Peer
from compare_plot import plot

CASES = {
    "concurrent": compare_concurrent.case_concurrent,
    "messages": compare_messages.case_messages,
    "small": compare_cases.case_small,
    "behind-kernel": compare_cases.case_behind_kernel,
    "large": compare_cases.case_large,
    "through-host": compare_cases.case_through_host,
    "host": compare_cases.case_host,
    "startup": compare_cases.case_startup,
    "nccl": compare_cases.case_nccl,
    "mpi": compare_mpi.case_mpi,
    "nvshmem": compare_nvshmem.case_nvshmem,
    "fft": compare_fft.case_fft,
    "network": compare_network.case_network,
}
HOST_CASES = ("host", "fft", "network")


def parse_peer(text: str) -> Peer:
    name, _, command = text.partition("=")
    if not name or "{ranks}" not in command:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=COMMAND with {{ranks}} in COMMAND")
    return Peer(name, shlex.split(command))


def rank_counts(text: str) -> list[int]:
    return [int(word) for word in text.split(",")]


def mpi_parts(text: str) -> list[str]:
    parts = text.split(",")
    for part in parts:
        if part not in compare_mpi.PARTS:
            raise argparse.ArgumentTypeError(f"{part!r} is not in {', '.join(compare_mpi.PARTS)}")
    return parts


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(CASES)} (default: all)")
    add("--ferry", default="build/cli/ferry", help="the ferry command (%(default)s)")
    add("--out", type=Path, default="build/compare", help="for all results (%(default)s)")
    for option, meaning in (
        ("--mpi", "an MPI to run on host memory"),
        ("--cuda-mpi", "a CUDA-aware MPI to run on device memory"),
        ("--staged-mpi", "an MPI to run on device memory that is staged by hand"),
    ):
        add(
            option,
            type=parse_peer,
            action="append",
            default=[],
            metavar="NAME=COMMAND",
            help=meaning,
        )
    add(
        "--layer-mpi",
        type=parse_peer,
        metavar="NAME=COMMAND",
        help="a plain MPI for Ferry's layer; `ferry exec` goes ahead of COMMAND's last word",
    )
    add(
        "--mpi-parts",
        type=mpi_parts,
        default=",".join(compare_mpi.PARTS),
        metavar="LIST",
        help="of the mpi case (%(default)s)",
    )
    add(
        "--nvshmem",
        type=parse_peer,
        metavar="NAME=COMMAND",
        help="nvshmem-bench, built against another NVSHMEM",
    )
    for option, default, meaning in (
        ("--machines", "2,4", "of the network case"),
        ("--gbits", "0,10", "of their links, where 0 is no limit"),
        ("--startup-ranks", "64,256", "two counts"),
    ):
        add(
            option, type=rank_counts, default=default, metavar="LIST", help=f"{meaning} ({default})"
        )
    add("--network-runs", type=int, default=5, metavar="N", help="of each job (%(default)s)")
    add("--network-gpu-sizes", default="1M,4M,16M,256M", metavar="LIST", help="(%(default)s)")
    add(
        "--network-sizes",
        default="4,1K,16K,64K,256K,1M,4M,16M,64M,256M",
        metavar="LIST",
        help="(%(default)s)",
    )
    add("--nccl", metavar="LIBRARY", help="the name or path of libnccl.so.2")
    add(
        "--nccl-through-host",
        metavar="LIBRARY",
        help="an NCCL that takes its shared-memory transport between ranks on one GPU",
    )
    add(
        "--concurrent-sizes",
        default="128,4K,128K,1M,16M,256M",
        metavar="LIST",
        help="(%(default)s)",
    )
    add("--uneven-sizes", default="1K,32K,1M", metavar="LIST", help="for a peer (%(default)s)")
    add("--message-sizes", default="256,4K", metavar="LIST", help="in long groups (%(default)s)")
    add("--stencil-sizes", default="8K", metavar="LIST", help="of a row (%(default)s)")
    add("--earlier-ferry", metavar="PROGRAM", help="another build's, for the messages case")
    add("--nccl-bench", metavar="PROGRAM", help="default: the one in the build of --ferry")
    add("--gpu-ranks", type=rank_counts, default="2,4,8", metavar="LIST", help="(%(default)s)")
    add("--host-ranks", type=rank_counts, default="2,8", metavar="LIST", help="(%(default)s)")
    add("--small-sizes", default="64,32K,1M", metavar="LIST", help="(%(default)s)")
    add("--large-sizes", default="256M", metavar="LIST", help="(%(default)s)")
    add("--nccl-sizes", default="64,32K,1M,16M,256M", metavar="LIST", help="(%(default)s)")
    add(
        "--one-way-sizes",
        default="8,1K,16K,128K,1M,16M,64M",
        metavar="LIST",
        help="(%(default)s)",
    )
    add("--mpi-ranks", type=rank_counts, default="2,4", metavar="LIST", help="(%(default)s)")
    add("--mpi-allreduce-sizes", default="64,1M,16M,256M", metavar="LIST", help="(%(default)s)")
    add("--host-sizes", default="4:64M", metavar="LIST", help="(%(default)s)")
    add("--seconds", type=float, default=0.15, help="to spend on each size (%(default)s)")
    add("--fftw", type=parse_peer, metavar="NAME=COMMAND", help="fftw-bench under its launcher")
    add("--shape", default="512x512x512", help="of the fft case on the GPU (%(default)s)")
    add("--host-shape", default="256x256x256", help="the same on host memory (%(default)s)")
    add("--timeout", type=float, default=30, help="seconds that a job may take (%(default)s)")
    options = parser.parse_intermixed_args()
    for case in options.cases:
        if case not in CASES:
            parser.error(f"{case!r} is not a case; the cases are {', '.join(CASES)}")
    return options


def has_gpu(ferry: str) -> bool:
    done = subprocess.run([ferry, "doctor", "--json"], capture_output=True, check=False)
    return done.returncode != 0 or bool(json.loads(done.stdout)["gpus"])


def main() -> int:
    options = parse_options()
    options.out.mkdir(parents=True, exist_ok=True)
    comparison = Comparison(options)
    # Exiting by exception stops the job in flight.
    signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
    options.has_gpu = bool(options.cases) or has_gpu(options.ferry)
    if not options.has_gpu:
        comparison.say("There is no GPU, so only host memory is measured.\n")
    for case in options.cases or (CASES if options.has_gpu else HOST_CASES):
        comparison.case = case
        CASES[case](comparison)
    comparison.say("".join(f"{name}: {text}. " for name, text in comparison.libraries.items()))
    met, missed = comparison.verdicts["met"], comparison.verdicts["missed"]
    seconds = time.monotonic() - comparison.started
    comparison.say(f"{met} met and {missed} missed, in {seconds:.0f} s.")
    (options.out / "report.md").write_text("\n".join([*comparison.lines, ""]), encoding="utf-8")
    (options.out / "plot.svg").write_text(plot(comparison.curves), encoding="utf-8")
    print(f"The tables and a plot are in {options.out}.", file=sys.stderr)
    return int(comparison.ferry_failed)


if __name__ == "__main__":
    sys.exit(main())
