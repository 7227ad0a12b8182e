"""Brax's PPO on MJX, with the model, solver, network and batch of one of our configs."""

import functools
from pathlib import Path

import gymnasium
import jax
import jax.numpy as jnp
import mujoco
from brax.envs.base import PipelineEnv, State
from brax.io import mjcf
from brax.training.agents.ppo import networks, train

from benchmarks.race.referee import Referee

referee = Referee("brax", "jax", "mujoco-mjx")
task, policy, ppo = (referee.entry["config"][name] for name in ("task", "policy", "ppo"))
jax.config.update("jax_default_matmul_precision", referee.entry["config"]["precision"])
if not hasattr(jax, "device_put_replicated"):
    # Brax's trainer still calls it. One device is all that the race has.
    jax.device_put_replicated = lambda tree, _: jax.tree.map(lambda x: jnp.asarray(x)[None], tree)


class Ant(PipelineEnv):
    """Ant-v5 without the contact cost, which spares it the forces that ours computes."""

    def __init__(self):
        path = Path(gymnasium.__file__).parent / "envs/mujoco/assets/ant.xml"
        model = mujoco.MjModel.from_xml_path(str(path))
        model.opt.integrator = mujoco.mjtIntegrator.mjINT_EULER
        model.opt.timestep = 0.05 / task["substeps"]
        model.opt.iterations = task["solver_iterations"]
        model.opt.ls_iterations = task["line_search_iterations"]
        super().__init__(mjcf.load_model(model), "mjx", task["substeps"])

    def reset(self, key):
        keys, size = jax.random.split(key), self.sys.nq
        qpos = self.sys.qpos0 + jax.random.uniform(keys[0], (size,), minval=-0.1, maxval=0.1)
        data = self.pipeline_init(qpos, 0.1 * jax.random.normal(keys[1], (self.sys.nv,)))
        return State(data, self._observe(data), jnp.float32(0), jnp.float32(0))

    def step(self, state, action):
        data = self.pipeline_step(state.pipeline_state, action)
        speed = (data.qpos[0] - state.pipeline_state.qpos[0]) / self.dt
        return state.replace(
            pipeline_state=data,
            obs=self._observe(data),
            reward=speed + 1 - 0.5 * jnp.sum(action**2),
            done=jnp.float32((data.qpos[2] < 0.2) | (data.qpos[2] > 1)),
        )

    def _observe(self, data):
        return jnp.concatenate([data.qpos[2:], data.qvel])


@functools.partial(jax.jit, static_argnums=0)
def act(make_policy, params, obs):
    return make_policy(params, deterministic=True)(obs[:, :27], jax.random.PRNGKey(0))[0]


def watch(steps, make_policy, params):
    if steps:
        referee.after_update(steps, functools.partial(act, make_policy, params))


batch, updates = ppo["envs"] * ppo["rollout_steps"], 2000
train.train(
    Ant(),
    num_timesteps=updates * batch,
    num_evals=updates + 1,
    run_evals=False,
    policy_params_fn=watch,
    seed=referee.entry["seed"],
    episode_length=task["episode_steps"],
    num_envs=ppo["envs"],
    unroll_length=ppo["rollout_steps"],
    batch_size=ppo["envs"] // ppo["minibatches"],
    num_minibatches=ppo["minibatches"],
    num_updates_per_batch=ppo["epochs"],
    normalize_observations=True,
    learning_rate=ppo["learning_rate"],
    discounting=ppo["gamma"],
    gae_lambda=ppo["gae_lambda"],
    clipping_epsilon=ppo["clip"],
    entropy_cost=ppo["entropy_bonus"],
    max_grad_norm=ppo["max_grad_norm"],
    network_factory=functools.partial(
        networks.make_ppo_networks,
        policy_hidden_layer_sizes=policy["hidden"],
        value_hidden_layer_sizes=policy["value_hidden"],
        activation=getattr(jax.nn, policy["activation"]),
    ),
)
referee.finish()
