"""No all-reduce of a compiled update can run beside a loop that has all-reduces of its own."""

import itertools
import re

import jax
import numpy as np
import pytest
from jax.sharding import Mesh

from mcpjax.learning.ordering import after
from mcpjax.learning.sharding import DEVICES, Sharded, on_each_device
from mcpjax.runs.program import compile_update
from tests import probes

INSTINCT = {"safety": {"method": "instinct"}, "trains": ["policy", "instinct"]}
METHODS = {
    "skills": (probes.on_field("metra", visit_bonus=1), 1),
    "lagrangian": (probes.at_crossing(safety={"method": "lagrangian"}), 1),
    "two seeds that take turns": (probes.at_crossing(**INSTINCT), 2),
}


def unordered(hlo):
    """Yield each pair of a loop that has an all-reduce and of another that is independent of it."""
    bodies = dict(
        re.findall(r"^(?:ENTRY )?(%\S+) [^\n]*\{\n(.*?)^\}", hlo, re.MULTILINE | re.DOTALL)
    )

    def reduces(text):
        called = (bodies[name] for name in re.findall(r"%[\w.-]+", text) if name in bodies)
        return " all-reduce(" in text or any(map(reduces, called))

    for body in bodies.values():
        needs, found = {}, {}
        for name, text in re.findall(r"(%[\w.-]+) = (.*)", body):
            operands = set(re.findall(r"%[\w.-]+", text)) & needs.keys()
            needs[name] = operands.union(*(needs[x] for x in operands))
            if reduces(text):
                found[name] = " all-reduce(" not in text
        for first, second in itertools.combinations(found, 2):
            if (found[first] or found[second]) and first not in needs[second]:
                yield first, second


def compiled(function):
    whole, mesh = jax.sharding.PartitionSpec(), Mesh(jax.devices("cpu"), DEVICES)
    spread = jax.shard_map(function, mesh=mesh, in_specs=whole, out_specs=whole, check_vma=False)
    return jax.jit(spread).lower(np.ones(3, np.float32)).compile()


@pytest.mark.parametrize("is_ordered", [False, True])
def test_after_orders_an_all_reduce_and_changes_no_value(is_ordered):
    def both(x):
        looped = jax.lax.fori_loop(0, 3, lambda _, y: jax.lax.psum(y, DEVICES), x)
        return looped, jax.lax.psum(after(looped, x, DEVICES) if is_ordered else 3 * x, DEVICES)

    program = compiled(both)
    assert bool(list(unordered(program.as_text()))) != is_ordered
    if is_ordered:
        np.testing.assert_array_equal(program(np.float32([1, 2, 3]))[1], [2, 4, 6])


@pytest.mark.parametrize(
    "method", [pytest.param(x, marks=() if x == "skills" else pytest.mark.slow) for x in METHODS]
)
def test_the_all_reduces_of_an_update_have_one_order(method):
    settings, seeds = METHODS[method]
    trainer, mesh = probes.trainer(probes.config(**settings)), Mesh(jax.devices("cpu"), DEVICES)
    like, course = jax.eval_shape(trainer.init, jax.random.PRNGKey(0)), trainer.course
    arguments = like, course.arrays(), seeds, mesh, "vector", "highest"
    hlo = compile_update(Sharded(course, mesh), *arguments).compiled.result().as_text()
    assert hlo.count(" all-reduce(") > 5
    assert list(unordered(hlo)) == []


def test_no_empty_array_enters_the_sharded_part():
    """That would crash the compiler of JAX 0.11."""
    split, constant = jax.sharding.PartitionSpec(DEVICES), jax.numpy.zeros((0, 3))

    def part(x, empty):
        return x + len(empty), empty, jax.numpy.concatenate([constant, x])

    mesh, given = Mesh(jax.devices("cpu"), DEVICES), (np.ones((4, 3)), np.ones((4, 0)))
    traced = jax.jit(on_each_device(part, mesh, split, split)).trace(*given)
    (sharded,) = (x for x in traced.jaxpr.eqns if x.primitive.name == "shard_map")
    assert all(x.aval.size for x in sharded.invars)
    x, empty, _ = traced.lower().compile()(*given)
    assert x.tolist() == [[3] * 3] * 4 and empty.shape == (4, 0)
