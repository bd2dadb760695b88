"""One PyTorch process uses all the devices of --gpus."""

import copy
import os

import torch
import torch.cuda.nccl
from torch import nn

import checks
from checks import expect

COUNT = int(checks.GPUS[0])
DEVICES = [torch.device("cuda", index) for index in range(COUNT)]


def devices():
    expect(torch.cuda.device_count() == COUNT, "the count before CUDA starts")
    expect(not torch.cuda.is_initialized(), "counting has started CUDA")
    properties = [torch.cuda.get_device_properties(device) for device in DEVICES]
    expect(len({str(each.uuid) for each in properties}) == COUNT, "the UUIDs repeat")
    for device, each in zip(DEVICES, properties):
        expect(torch.cuda.mem_get_info(device)[1] == each.total_memory, "the memory differs")
    has_access = "--no-peer-access" not in checks.GPUS
    expect(torch.cuda.can_device_access_peer(0, 1) == has_access, "peer access")


def copies():
    values = torch.arange(1000.0, device=DEVICES[0])
    for device in DEVICES[1:]:
        with torch.cuda.device(device):
            values = torch.from_dlpack(values.to(device) + 1)
        expect(values.device == device, f"DLPack gave {values.device} for {device}")
    expect(torch.equal(values.cpu(), torch.arange(1000.0) + COUNT - 1), "the copies differ")


def libraries():
    """They hold runtimes of their own, and see one GPU."""
    torch.manual_seed(0)
    matrix = torch.randn(256, 256, dtype=torch.float64)
    for name, call in {
        "cuBLAS": lambda x: x @ x,
        "cuBLASLt": lambda x: nn.functional.linear(x.half(), x.half(), x[0].half()).double(),
        "cuFFT": torch.fft.fft2,
        "cuSOLVER": torch.linalg.inv,
        "cuSPARSE": lambda x: x.relu().to_sparse_csr() @ x,
        "cuDNN": lambda x: nn.functional.conv2d(*(x.half().view(16, 64, 8, 8),) * 2).double(),
        "attention": lambda x: nn.functional.scaled_dot_product_attention(
            *(x.half().view(1, 2, 256, 128),) * 3
        ).double(),
        "NVRTC": torch.special.i1e,
    }.items():
        wanted = call(matrix)
        for device in reversed(DEVICES):
            got = call(matrix.to(device)).cpu()
            expect(torch.allclose(got, wanted, atol=0.1, rtol=0.01), f"{name} on {device}")


def compiled():
    function = torch.compile(lambda x: (x * 2).relu().sum())
    for device in DEVICES[-2:]:
        expect(function(torch.ones(99, device=device)).item() == 198, f"Triton on {device}")


def graphs():
    with torch.cuda.device(DEVICES[-1]):
        values, graph = torch.zeros(8, device="cuda"), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            values += torch.ones_like(values)
        graph.replay()
        graph.replay()
        expect(values.tolist() == [2] * 8, "the graph")


def nccl():
    def numbered():
        return [torch.full((4 * COUNT,), float(device.index), device=device) for device in DEVICES]

    total = sum(range(COUNT))
    tensors = numbered()
    torch.cuda.nccl.all_reduce(tensors)
    expect(all(each.tolist() == [total] * 4 * COUNT for each in tensors), "all_reduce")
    tensors = numbered()
    torch.cuda.nccl.reduce(tensors, root=1)
    expect(tensors[1].tolist() == [total] * 4 * COUNT, "reduce")
    tensors = numbered()
    torch.cuda.nccl.broadcast(tensors)
    expect(not any(each.any() for each in tensors), "broadcast")
    parts = [torch.empty(4, device=device) for device in DEVICES]
    torch.cuda.nccl.reduce_scatter(numbered(), parts)
    torch.cuda.nccl.all_gather(parts, tensors)
    expect(all(each.tolist() == [total] * 4 * COUNT for each in tensors), "all_gather")


def data_parallel():
    def losses(model):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for _ in range(4):
            optimizer.zero_grad()
            loss = model(images).square().mean()
            loss.backward()
            optimizer.step()
            yield loss.item()

    torch.manual_seed(0)
    images = torch.randn(6 * COUNT, 3, 8, 8, dtype=torch.float64, device=DEVICES[0])
    alone = nn.Sequential(nn.Conv2d(3, 8, 3), nn.Tanh(), nn.Flatten(), nn.Linear(288, 5))
    alone.to(images)
    got, wanted = list(losses(nn.DataParallel(copy.deepcopy(alone)))), list(losses(alone))
    expect(torch.allclose(torch.tensor(got), torch.tensor(wanted)), f"{got}, not {wanted}")


def running_out():
    if "--gpu-memory" not in checks.GPUS:
        return
    most = torch.cuda.mem_get_info()[1] * 3 // 4
    held = [torch.empty(most, dtype=torch.uint8, device=device) for device in DEVICES]
    try:
        torch.empty_like(held[-1])
        expect(False, "a device gave more than it has")
    except torch.OutOfMemoryError:
        pass


os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
checks.require_ferry()
checks.run(devices, copies, libraries, compiled, graphs, nccl, data_parallel, running_out)
raise SystemExit(checks.report())
