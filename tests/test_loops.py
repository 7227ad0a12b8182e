"""An accelerator's form of an update gives what a CPU's form gives."""

import jax
import numpy as np
import pytest

from mcpjax import loops
from tests import probes


def test_packed_results_come_back_in_their_places(monkeypatch):
    def step(total, x):
        results = {"x": x, "odd": x % 2 == 1, "row": total + np.arange(2), "none": None, "one": 1}
        return total + x, (results, total, total * np.ones((1, 2), int))

    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    total, (results, before, tables) = loops.scan(step, 0, np.array([3, 4]))
    assert (total, before.tolist(), tables.tolist()) == (7, [0, 3], [[[0, 0]], [[3, 3]]])
    assert jax.tree.map(lambda x: x.tolist(), results) == {
        "x": [3, 4],
        "odd": [True, False],
        "row": [[0, 1], [3, 4]],
        "none": None,
        "one": [1, 1],
    }


@pytest.mark.parametrize("task", ["target", "crossing"])
def test_an_update_is_the_same_without_branches(task, monkeypatch):
    trainer = probes.trainer(probes.config(**{"task.name": task, "task.episode_steps": 3}))
    state, found = jax.jit(trainer.init)(jax.random.PRNGKey(0)), {}
    for backend in ("cpu", "gpu"):
        monkeypatch.setattr(jax, "default_backend", lambda backend=backend: backend)
        traced = jax.jit(lambda state: trainer.update(state, 9.0)).trace(state)
        assert ("cond[" in str(traced.jaxpr)) == (backend == "cpu")
        found[backend] = traced.lower().compile()(state)
    for ours, theirs in zip(*map(jax.tree.leaves, found.values()), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(("count", "part"), [(4096, 4096), (6000, 1200), (10_007, 10_007)])
def test_a_cpu_averages_many_rows_in_parts(count, part):
    def mean(rows):
        assert len(rows["x"]) == part
        return rows["x"].mean(axis=0)

    rows = {"x": np.arange(2.0 * count).reshape(count, 2)}
    np.testing.assert_allclose(loops.mean_in_parts(mean, rows), [count - 1, count], rtol=1e-5)
