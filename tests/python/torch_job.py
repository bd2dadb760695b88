"""Joins a PyTorch job. With --backend gloo it runs on CPUs, to try the scripts themselves."""

import argparse
import os

import torch
import torch.distributed as dist

import checks


def parser(description):
    result = argparse.ArgumentParser(description=description)
    result.add_argument("--backend", choices=["nccl", "gloo"], default="nccl")
    result.add_argument("--eager", action="store_true", help="pass device_id, so groups are split")
    return result


def join(options):
    """Returns this rank's device."""
    if options.backend == "gloo":
        dist.init_process_group("gloo")
        return torch.device("cpu")
    checks.require_ferry()
    shared = checks.LOCAL_RANK % torch.cuda.device_count()
    device = torch.device("cuda", checks.LOCAL_RANK if checks.GPUS else shared)
    torch.cuda.set_device(device)
    dist.init_process_group("nccl", device_id=device if options.eager else None)
    return device


def allocator_is_as_asked():
    asked = "expandable_segments:True" in os.environ.get("PYTORCH_ALLOC_CONF", "")
    kinds = {segment["is_expandable"] for segment in torch.cuda.memory_snapshot()}
    checks.expect(kinds <= {asked}, f"expandable segments: {kinds}, not {asked}")


def leave():
    if checks.failed:
        # After an error PyTorch's watchdog would hold up a normal exit for a minute.
        os._exit(checks.report())
    checks.run(dist.barrier, dist.destroy_process_group)
    raise SystemExit(checks.report())
