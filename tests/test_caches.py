"""The cache of compiled programs repairs itself, and stays within its size."""

import os
from pathlib import Path

import pytest

from mcpjax.caches import prune
from tests import probes

TRUNCATED = """
import os, pathlib, jax
from mcpjax.caches import use_compile_cache
use_compile_cache()
jax.jit(lambda x: x + 1)(1.0)
(entry,) = pathlib.Path("mcpjax").glob("*-cache")
os.truncate(entry, 20)
jax.jit(lambda x: x + 1)(1.0)
print(entry.stat().st_size > 20)
"""
STEP = """
import jax, mcpjax
env = mcpjax.Env("go1-joystick")
state = jax.eval_shape(env.reset, jax.random.key(0))
print(jax.jit(env.step).lower(state, jax.numpy.zeros(12)).as_text())
"""


@pytest.mark.slow
def test_a_tasks_program_does_not_depend_on_the_hash_seed():
    first, second = (
        probes.command(program=("-c", STEP), env={"PYTHONHASHSEED": seed}).stdout for seed in "34"
    )
    assert "stablehlo" in first and hash(first) == hash(second)


def test_a_truncated_entry_is_written_again():
    env = {"XDG_CACHE_HOME": str(Path.cwd()), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    result = probes.command(program=("-c", TRUNCATED), env=env)
    assert result.stdout == "True\n" and "Error reading" not in result.stderr


def test_the_least_recently_used_programs_go_first():
    for age, name in enumerate(["new-cache", "old-cache", "kernel.ptx"]):
        Path(name).write_bytes(bytes(10))
        os.utime(name, (100 - age, 100 - age))
    prune(Path(), 15)
    assert sorted(path.name for path in Path().iterdir()) == ["kernel.ptx", "new-cache"]
