"""DDP, FSDP, tensor and pipeline parallelism train a small transformer to the same losses as one process."""

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed import fsdp, pipelining
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp.wrap import ModuleWrapPolicy
from torch.distributed.tensor import parallel
from torch.nn.parallel import DistributedDataParallel

import checks
import torch_job
from checks import RANK, SIZE

WORDS, WIDTH, LENGTH, BATCH, STEPS = 61, 64, 16, 8, 5
TOLERANCE = 1e-4


def transformer(seed=0):
    torch.manual_seed(seed)
    layers = [nn.TransformerEncoderLayer(WIDTH, 4, 128, 0.0, batch_first=True) for _ in range(2)]
    return nn.Sequential(nn.Embedding(WORDS, WIDTH), *layers, nn.Linear(WIDTH, WORDS)).to(device)


def loss_of(logits, targets):
    return nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten())


def train(model, part=RANK, parts=SIZE, step=None):
    """Returns each step's loss on one part of the batch."""
    # Adam would hide gradients that are wrong by a factor.
    optimizer = torch.optim.SGD(model.parameters(), lr=0.2, momentum=0.9, foreach=False)
    generator = torch.Generator().manual_seed(1)
    losses = []
    for _ in range(STEPS):
        batch = torch.randint(WORDS, (BATCH, LENGTH), generator=generator)
        tokens = batch.chunk(parts)[part].to(device)
        targets = (tokens + 1) % WORDS
        optimizer.zero_grad()
        if step:
            loss = step(tokens, targets)
        else:
            loss = loss_of(model(tokens), targets)
            loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    return torch.stack(losses)


def compare(losses, parts=SIZE):
    dist.all_reduce(losses)
    losses = losses.cpu() / parts
    error = ((losses - wanted) / wanted).abs().max().item()
    checks.expect(error < TOLERANCE, f"losses {losses.tolist()}, not {wanted.tolist()}")
    if RANK == 0:
        checks.say(f"    losses differ from one process's by {error:.1e} of their value")


def one_process():
    global wanted
    wanted = train(transformer(), 0, 1).cpu()
    checks.expect(wanted[-1] < 0.9 * wanted[0], f"it does not learn: {wanted}")


def ddp():
    # The seeds differ, so rank 0's weights must be broadcast. Small buckets overlap with backward.
    compare(train(DistributedDataParallel(transformer(seed=RANK), bucket_cap_mb=0.05)))


def fsdp1():
    policy = ModuleWrapPolicy([nn.TransformerEncoderLayer])
    model = fsdp.FullyShardedDataParallel(transformer(), auto_wrap_policy=policy, device_id=device)
    compare(train(model))


def fully_shard():
    model, mesh = transformer(), init_device_mesh(device.type, (SIZE,))
    for module in model[1], model[2], model:
        fsdp.fully_shard(module, mesh=mesh)
    compare(train(model))


def tensor_parallel():
    model, mesh = transformer(), init_device_mesh(device.type, (SIZE,))
    plan = {"linear1": parallel.ColwiseParallel(), "linear2": parallel.RowwiseParallel()}
    for layer in model[1], model[2]:
        parallel.parallelize_module(layer, mesh, plan)
    compare(train(model, 0, 1))


def pipeline(schedule_type):
    """Two stages. With more ranks, several such pipelines average their gradients."""
    parts = SIZE // 2
    part, index = divmod(RANK, 2)
    stages, _ = dist.new_subgroups_by_enumeration([[2 * i, 2 * i + 1] for i in range(parts)])
    replicas, _ = dist.new_subgroups_by_enumeration([list(range(i, SIZE, 2)) for i in range(2)])
    model = transformer()[2 * index : 2 * index + 2]
    stage = pipelining.PipelineStage(model, index, 2, device, group=stages)
    schedule = schedule_type(stage, n_microbatches=4, loss_fn=loss_of)

    def step(tokens, targets):
        losses = []
        if stage.is_first:
            schedule.step(tokens)
        else:
            schedule.step(target=targets, losses=losses)
        for parameter in model.parameters():
            dist.all_reduce(parameter.grad, dist.ReduceOp.AVG, replicas)
        return torch.stack(losses).mean() if losses else torch.zeros((), device=device)

    compare(train(model, part, parts, step), parts)


def pipeline_gpipe():
    pipeline(pipelining.ScheduleGPipe)


def pipeline_1f1b():
    pipeline(pipelining.Schedule1F1B)


torch.set_float32_matmul_precision("highest")
device = torch_job.join(torch_job.parser(__doc__).parse_args())
checks.run(one_process, ddp, fsdp1, fully_shard, tensor_parallel, pipeline_gpipe, pipeline_1f1b)
if device.type == "cuda":
    checks.run(torch_job.allocator_is_as_asked)
torch_job.leave()
