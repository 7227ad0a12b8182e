import functools
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from mujoco import mjx

import mcpjax
from mcpjax import UsageError
from mcpjax.config.settings import task_config
from mcpjax.task.engines import make_environment
from mcpjax.task.episodes import advance, begin_all, episode_keys
from tests import probes
from tests.task.stepping import played

KEY = jax.random.PRNGKey(0)


@pytest.mark.slow
def test_resets_are_real_and_final_observations_true():
    task = make_environment(task_config("brax:inverted_pendulum", "auto", {}).task, "mjx")
    assert task.episode_steps == 1000
    episodes, taken = played(task, [1.0] * 15 + [0.2] * 30, envs=2)
    after, last = episodes.obs["state"], taken.outcome.obs["state"]
    ends = taken.outcome.terminated
    assert ends[:15].mean() > ends[15:].mean() > 0
    assert np.array_equal(np.abs(last[..., 1]) > 0.2, ends), "the pole has fallen"
    assert np.abs(after[ends]).max() <= 0.01, "brax's starts"
    assert len(np.unique(after[ends], axis=0)) == ends.sum()
    assert np.array_equal(after[~ends], last[~ends])


@pytest.mark.slow
def test_a_step_of_playgrounds_own_environment_can_be_traced():
    task = probes.environment("playground:CartpoleBalance", "mjx")
    episodes = jax.eval_shape(functools.partial(begin_all, task), episode_keys(0, 2))
    after, _ = jax.eval_shape(functools.partial(advance, task), episodes, jnp.zeros((2, 1)))
    assert after.obs["state"].shape == (2, 5) and task.episode_steps == 1000


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"task.name": "brax:hoper"}, "Did you mean 'brax:hopper'"),
        ({"task.name": "playground:cartpoleBalance"}, "Did you mean 'playground:CartpoleBalance'"),
        ({"task.name": "brax:ant", "engine": "native"}, "cannot use native"),
    ],
)
def test_mistakes(settings, message):
    with pytest.raises(UsageError, match=message):
        mcpjax.train("mlp", **settings)


SLIDER = """<mujoco>
<worldbody><body><joint name="x" type="slide"/><geom size=".1"/></body></worldbody>
<actuator><motor joint="x" ctrlrange="-1 1"/></actuator></mujoco>"""


@pytest.mark.slow
def test_a_users_brax_environment(monkeypatch):
    from brax import envs
    from brax.io import mjcf

    class Slider(envs.PipelineEnv):
        physics = "mjx"

        def __init__(self):
            super().__init__(mjcf.loads(SLIDER), backend=self.physics)

        def reset(self, rng):
            data = self.pipeline_init(jnp.zeros(1), jnp.zeros(1))
            return envs.State(data, data.qd, jnp.float32(0), jnp.float32(0))

        def step(self, state, action):
            return state.replace(reward=jnp.log(action[0]))

    monkeypatch.setitem(envs._envs, "slider", Slider)
    config = task_config("brax:slider", "auto", {}).task
    task = make_environment(config, "mjx")
    faults = jax.jit(lambda: task.step(task.reset(KEY)[0], -jnp.ones(1), KEY)[1].faults)()
    assert faults == {"Slider.reset": False, "Slider.step": True}
    before, Slider.step = task.digests(), lambda self, state, action: state
    after = make_environment(config, "mjx").digests()
    assert before["reset"] == after["reset"] and before["step"] != after["step"]
    Slider.physics = "spring"
    with pytest.raises(UsageError, match="has the backend spring"):
        make_environment(config, "mjx")


def test_playground_is_asked_for_what_was_registered_after_its_import(monkeypatch):
    from mujoco_playground import dm_control_suite

    for table in (dm_control_suite._envs, dm_control_suite._cfgs):
        monkeypatch.setitem(table, "Mine", table["CartpoleBalance"])
    monkeypatch.setitem(dm_control_suite._envs, "Mine", lambda **_: 1 / 0)
    with pytest.raises(UsageError, match=r"playground:Mine cannot be loaded.*ZeroDivisionError"):
        make_environment(task_config("playground:Mine", "auto", {}).task, "mjx")


@pytest.mark.slow
def test_playgrounds_privileged_state_and_randomiser_are_used(monkeypatch, capsys):
    from mujoco_playground import dm_control_suite, registry
    from mujoco_playground._src import mjx_env

    class Weighed(dm_control_suite.cartpole.Balance):
        def reset(self, rng):
            data = mjx.make_data(self.mj_model, impl="jax")
            state = mjx_env.State(data, None, jnp.float32(0), jnp.float32(0), {}, {})
            return self.step(state, None)

        def step(self, state, action):
            seen = {"state": jnp.ones(1), "privileged_state": self.mjx_model.body_mass[:2]}
            return state.replace(obs=seen, reward=jnp.float32(1))

    def randomize(model, rng):
        masses = jax.vmap(lambda key: model.body_mass + jax.random.uniform(key))(rng)
        axes = jax.tree.map(lambda _: None, model).replace(body_mass=0)
        return model.replace(body_mass=masses), axes

    monkeypatch.setitem(dm_control_suite._cfgs, "Mine", dm_control_suite._cfgs["CartpoleBalance"])
    weighed = functools.partial(Weighed, swing_up=False, sparse=False)
    monkeypatch.setitem(dm_control_suite._envs, "Mine", weighed)
    monkeypatch.setattr(registry, "get_domain_randomizer", lambda _: randomize)
    task = make_environment(task_config("playground:Mine", "auto", {}).task, "mjx")

    def play():
        first = begin_all(task, episode_keys(0, 3))
        return first.obs["privileged"], advance(task, first, jnp.zeros((3, 1)))[1]

    at_first, step = jax.jit(play)()
    assert at_first.shape == (3, 2) and len(np.unique(at_first[:, 0])) == 3
    np.testing.assert_array_equal(step.outcome.obs["privileged"], at_first)

    run = probes.train("run", task={"name": "playground:Mine", "episode_steps": 4}, steps=64)
    assert "on the mjx engine" in "".join(capsys.readouterr())
    assert run.metrics[-1]["eval_return"] == 4
    assert run.config.task.privileged_critic and run.config.task.domain_randomization

    # A run from before these settings has neither in its files.
    lines = (file := run.path / "config.toml").read_text().splitlines()
    file.write_text("\n".join(x for x in lines if not x.startswith(("privileged_", "domain_"))))
    manifest = json.loads((file := run.path / "run.json").read_text())
    file.write_text(json.dumps(manifest | {"settings": {}}))
    old = make_environment(mcpjax.Run("run").config.task, "mjx")
    state, obs = jax.eval_shape(old.reset, KEY)
    assert "privileged" not in obs and state.info == {}
