"""What more cores would give: the serial share of an update, and the cost of its all-reduce.

One core runs all the shards of an update in turn. Work that is shared out takes as long as before,
and work that each shard repeats takes longer with each. The speeds on more cores are projected from
that. `benchmarks.side_by_side --cores` measures them on a machine that has the cores.
"""

import argparse
import itertools
import statistics
import tempfile
import time

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import mcpjax
from benchmarks import machine
from benchmarks.turns import Trainer, take_turns
from mcpjax import hardware

SHARDS = (1, 2, 4, 8, 16)
REPEATS = 200
FLOATS = 50_000
"""About the size of a shipped recipe's gradient."""


def all_reduce_seconds(shards: int) -> float:
    """Return the time of one, on all of this machine's cores."""
    mesh, whole = Mesh(hardware.core_devices(max(SHARDS))[:shards], "shards"), PartitionSpec()

    def repeat(x: jax.Array) -> jax.Array:
        return jax.lax.fori_loop(0, REPEATS, lambda _, x: jax.lax.pmean(x, "shards"), x)

    spread = jax.shard_map(repeat, mesh=mesh, in_specs=whole, out_specs=whole, check_vma=False)
    program, x = jax.jit(spread), jax.device_put(np.ones(FLOATS, "f"), NamedSharding(mesh, whole))
    times = []
    for _ in range(6):
        began = time.perf_counter()
        program(x).block_until_ready()
        times.append(time.perf_counter() - began)
    return statistics.median(times[1:]) / REPEATS


def short_run(recipe: str) -> tuple[int, float]:
    """Return the steps in an update, and the host's seconds between two updates."""
    with tempfile.TemporaryDirectory() as out:
        quiet = {"eval.every": 0, "log.progress": False}
        rows = mcpjax.train(recipe, out, steps="500k", **quiet).metrics
    steps = rows[1]["step"] - rows[0]["step"]
    pauses = (
        row["wall_time"] - before["wall_time"] - steps / row["steps_per_second"]
        for before, row in itertools.pairwise(rows)
    )
    return steps, statistics.median(pauses)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recipe", default="ant-mcp")
    parser.add_argument("--updates", type=int, default=20)
    arguments = parser.parse_args()
    steps, host = short_run(arguments.recipe)
    trainers = [Trainer(arguments.recipe, {}, cores=1, shards=count) for count in SHARDS]
    columns = zip(*take_turns(trainers, arguments.updates), strict=True)
    seconds = [steps / statistics.median(rates) for rates in columns]
    repeated = statistics.linear_regression(SHARDS, seconds).slope
    print(
        f"{machine.describe()}\nEach shard repeats {1000 * repeated:.1f} ms of work, and the host "
        f"takes {1000 * host:.1f} ms between updates. The serial share is "
        f"{(repeated + host) / (seconds[0] + host):.1%}.\n"
        f"| shards | on one core, ms | all-reduce of {FLOATS:,} floats, us | projected speed-up |"
    )
    for count, taken in zip(SHARDS, seconds, strict=True):
        reducing = all_reduce_seconds(count) if count > 1 else 0
        gain = (seconds[0] + host) / (taken / count + host)
        print(f"| {count} | {1000 * taken:.0f} | {1e6 * reducing:.0f} | {gain:.1f} |")


if __name__ == "__main__":
    main()
