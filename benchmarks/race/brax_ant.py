"""Brax's PPO on MJX, with the model, solver, network, batch and precision of one of our configs."""

import functools
from pathlib import Path

import gymnasium
import jax
import jax.numpy as jnp
import mujoco
from brax.envs.base import PipelineEnv, State
from brax.io import mjcf
from brax.training.agents.ppo import networks, train

CALLS = 2000


class Ant(PipelineEnv):
    """Ant-v5 without the contact cost, which spares it the forces that ours computes."""

    def __init__(self, task):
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


def train_ant(config, seed, watch, updates_per_call=1):
    """`watch` gets the steps, a maker of policies and their weights, after each compiled call."""
    task, policy, ppo = (config[name] for name in ("task", "policy", "ppo"))
    batch = ppo["envs"] * ppo["rollout_steps"]
    jax.config.update("jax_default_matmul_precision", config["precision"])
    if not hasattr(jax, "device_put_replicated"):
        # Brax's trainer still calls it.
        jax.device_put_replicated = lambda tree, devices: jax.tree.map(
            lambda x: jnp.stack([x] * len(devices)), tree
        )
    train.train(
        Ant(task),
        num_timesteps=CALLS * updates_per_call * batch,
        num_evals=CALLS + 1,
        run_evals=False,
        policy_params_fn=watch,
        seed=seed,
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
