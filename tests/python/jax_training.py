"""JAX: collectives, and training with sharded data and weights.

Each process has one device, or under --gpus one process has all.
"""

import os

import jax
import jax.numpy as jnp
import numpy
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as Split

import checks
import driver
from checks import RANK, expect

SIZE = int(checks.GPUS[0]) if checks.GPUS else checks.SIZE
RANKS = range(SIZE)
WIDTH, BATCH, STEPS = 16 * SIZE, 8 * SIZE, 5


def spread(array: numpy.ndarray, split: Split) -> jax.Array:
    sharding = NamedSharding(mesh, split)
    return jax.make_array_from_callback(array.shape, sharding, lambda part: array[part])


def collectives() -> None:
    ring = [(rank, (rank + 1) % SIZE) for rank in RANKS]
    for name, call, wanted in (
        ("psum", lambda x: jax.lax.psum(x, "ranks"), [sum(RANKS)] * SIZE),
        ("all_gather", lambda x: jax.lax.all_gather(x, "ranks", tiled=True), list(RANKS) * SIZE),
        ("ppermute", lambda x: jax.lax.ppermute(x, "ranks", ring), [SIZE - 1, *RANKS[:-1]]),
    ):
        on_each = jax.shard_map(call, mesh=mesh, in_specs=Split("ranks"), out_specs=Split("ranks"))
        got = jax.jit(on_each)(spread(numpy.arange(SIZE, dtype="float32"), Split("ranks")))
        for shard in got.addressable_shards:
            expect(shard.data.tolist() == wanted[shard.index[0]], name)


@jax.jit
def step(weights: list, inputs: jax.Array, targets: jax.Array) -> list:
    def loss(weights: list) -> jax.Array:
        return jnp.mean((jnp.tanh(inputs @ weights[0]) @ weights[1] - targets) ** 2)

    return [old - slope for old, slope in zip(weights, jax.grad(loss)(weights))]


def sharded_training() -> None:
    random = numpy.random.default_rng(1)
    alone = list(random.normal(0, 0.2, (2, WIDTH, WIDTH)).astype("float32"))
    data = random.normal(0, 1, (2, BATCH, WIDTH)).astype("float32")
    sharded = [spread(alone[0], Split(None, "ranks")), spread(alone[1], Split("ranks"))]
    for _ in range(STEPS):
        alone = step(alone, *data)
        sharded = step(sharded, *(spread(each, Split("ranks")) for each in data))
    for got, wanted in zip(sharded, alone):
        for shard in got.addressable_shards:
            expect(numpy.allclose(shard.data, wanted[shard.index], atol=1e-4), "the weights differ")


checks.require_ferry()
jax.config.update("jax_default_matmul_precision", "highest")
if not checks.GPUS:
    jax.distributed.initialize(
        f"{os.environ['MASTER_ADDR']}:{os.environ['MASTER_PORT']}",
        num_processes=SIZE,
        process_id=RANK,
        local_device_ids=[driver.use_gpu(checks.LOCAL_RANK)],
    )
assert [device.platform for device in jax.devices()] == ["gpu"] * SIZE, jax.devices()
mesh = Mesh(numpy.array(jax.devices()), ("ranks",))
checks.run(collectives, sharded_training)
jax.distributed.shutdown()
raise SystemExit(checks.report())
