"""Environments of brax and of MuJoCo Playground, without the wrappers of their trainers.

Those restore an episode's first state in place of a reset, and lose its last observation.
"""

import contextlib
import inspect
import io
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from numpy.typing import NDArray

from mcpjax import digests
from mcpjax.config.catalogue import LibraryConfig
from mcpjax.errors import UsageError, unknown
from mcpjax.physics.engine import FIELDS, Physics
from mcpjax.spaces import POSITION, PRIVILEGED, Group, Observation, Spaces
from mcpjax.task.description import usual_start
from mcpjax.task.environment import Context, Environment, Observed, Plane, TimeStep, View
from mcpjax.task.faults import is_calm, is_usable, usable

_MODEL_KEY = "mcpjax_model_key"
"""The entry of a state's `info` from which its episode's model is drawn."""


class LibraryEnvironment(Environment):
    """It steps on MJX-JAX, as its own code has it."""

    resets_with_physics = True

    def __init__(self, config: LibraryConfig) -> None:
        self._env, self.model, self._data, limit, self._repeat, randomizer = load(config.name)
        self._randomizer = randomizer if config.domain_randomization else None
        self.config, self.definition, self.context = config, type(self._env), Context({}, {})
        self.episode_steps = config.episode_steps or limit // self._repeat
        if not self.episode_steps:
            raise UsageError(f"{config.name} has no episode_length. Give --task.episode-steps.")
        self.control_step = float(self._env.dt) * self._repeat
        if self.model.njnt and self.model.jnt_type[0] == mujoco.mjtJoint.mjJNT_FREE:
            self.plane = Plane()
        self._first = jax.eval_shape(self._env.reset, jax.random.PRNGKey(0))
        (size,), actions = jax.eval_shape(_observe, self._first).shape, self._env.action_size
        self.spaces = Spaces((Group("state", size),), (-1.0,) * actions, (1.0,) * actions)
        seen = self._first.obs if isinstance(self._first.obs, Mapping) else {}
        if config.privileged_critic and "privileged_state" in seen:
            self.privileged_size = seen["privileged_state"].size

    def start(self, key: PRNGKeyArray, previous: Any) -> Any:
        model_key = jax.random.key_data(jax.random.fold_in(key, 2**31))
        with jax.default_matmul_precision("highest"), self._with_model_of(model_key):
            state = self._typed(self._env.reset(key))
        return self._with_model_key(state, model_key)

    def observe(self, state: Any, key: PRNGKeyArray) -> Observed:
        return state, self._groups(state)

    def step(self, state: Any, action: Array, key: PRNGKeyArray) -> tuple[Any, TimeStep]:
        reward, done = jnp.float32(0), (no := jnp.array(False))
        began_well = is_usable(_observe(state), getattr(state, self._data).qpos)
        if (model_key := state.info.get(_MODEL_KEY)) is not None:
            state = state.replace(info={k: x for k, x in state.info.items() if k != _MODEL_KEY})
        with jax.default_matmul_precision("highest"), self._with_model_of(model_key):
            for _ in range(self._repeat):
                # A step writes to the dictionaries of the state that it is given.
                state = self._typed(self._env.step(self._typed(state), action))
                reward, done = reward + state.reward * ~done, done | (state.done > 0)
        obs, owner = self._groups(state), self.definition.__name__
        failed = ~is_usable(obs["state"], reward)
        faults = {
            f"{owner}.reset": ~began_well,
            f"{owner}.step": began_well & failed & is_calm(getattr(state, self._data)),
        }
        diverged = failed | ~began_well | jnp.isnan(action).any()
        outcome = TimeStep(obs, reward, done, no, {}, diverged, no, no, faults, {})
        return self._with_model_key(state, model_key), outcome

    def digests(self) -> dict[str, str]:
        if self.definition.__module__.partition(".")[0] in ("brax", "mujoco_playground"):
            return {}

        def play(key: PRNGKeyArray, action: Array) -> dict[str, Array]:
            state = self.start(key, None)
            obs = self._groups(state)
            # The second step also shows what the first left in the state.
            for _ in range(2):
                state, results = step(state, action, key)
            return {"reset": obs["state"], "step": jnp.hstack(results)}

        @jax.jit
        def step(state: Any, action: Array, key: PRNGKeyArray) -> Any:
            state, outcome = self.step(state, action, key)
            return state, (outcome.obs["state"], outcome.reward, outcome.terminated)

        return digests.of_results(play, jax.random.PRNGKey(0), jnp.zeros(self.spaces.action_size))

    def home(self) -> NDArray[np.float64]:
        """Return the pose that episodes start around. With one keyframe or none, that is known."""
        if self.model.nkey < 2:
            return np.array(self.model.key_qpos[0] if self.model.nkey else self.model.qpos0)
        return usual_start(self.model, lambda key: getattr(self.reset(key)[0], self._data).qpos)

    def view(self, state: Any, obs: Observation) -> View:
        data = getattr(state, self._data)
        physics = Physics(*(getattr(data, name) for name in FIELDS))
        return View(physics, obs.get(POSITION, jnp.zeros(2)))

    def _groups(self, state: Any) -> Observation:
        obs = {"state": _observe(state)}
        if self.privileged_size:
            obs[PRIVILEGED] = usable(state.obs["privileged_state"].astype(jnp.float32).ravel())
        return obs | ({POSITION: getattr(state, self._data).qpos[:2]} if self.plane else {})

    @contextlib.contextmanager
    def _with_model_of(self, model_key: PRNGKeyArray) -> Iterator[None]:
        """Lend the environment the model that its randomiser draws from that key."""
        if not self._randomizer:
            yield
            return
        env, nominal = self._env.unwrapped, self._env.mjx_model
        models, axes = self._randomizer(nominal, model_key[None])
        env._mjx_model = jax.tree.map(
            lambda axis, x: x if axis is None else x[0], axes, models, is_leaf=lambda x: x is None
        )
        try:
            yield
        finally:
            env._mjx_model = nominal

    def _with_model_key(self, state: Any, model_key: PRNGKeyArray) -> Any:
        if not self._randomizer:
            return state
        return state.replace(info=state.info | {_MODEL_KEY: model_key})

    def _typed(self, state: Any) -> Any:
        """A copy with the types of the first: a step may give a Python number for an array."""
        return jax.tree.map(lambda x, first: jnp.asarray(x, first.dtype), state, self._first)


def _observe(state: Any) -> Float[Array, " obs"]:
    obs = state.obs
    if isinstance(obs, Mapping):
        if "state" not in obs:
            raise UsageError(
                f"The environment observes {', '.join(obs)}. mcpjax needs the observation to be an "
                "array, or a dictionary with the entry 'state'."
            )
        obs = obs["state"]
    return obs.astype(jnp.float32).ravel()


BRAX_EPISODE_STEPS = 1000


class Loaded(NamedTuple):
    env: Any
    model: mujoco.MjModel
    data_field: str
    """The one of its state that holds MJX's data."""
    episode_length: int
    action_repeat: int = 1
    randomizer: Callable[..., Any] | None = None
    """From a model and a batch of keys, it gives a batch of models and their `in_axes`."""


def load(task: str) -> Loaded:
    library, _, name = task.partition(":")
    # They print and warn about parts of themselves that are not used here.
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        try:
            return _brax(name) if library == "brax" else _playground(name)
        except UsageError:
            raise
        except Exception as error:  # The constructor may be the user's, and raise anything.
            raise UsageError(f"{task} cannot be loaded for MJX-JAX: {error!r}") from error


def _brax(name: str) -> Loaded:
    from brax import envs

    # "fast" is a stand-in for brax's own tests, and has no physics.
    if name not in (names := envs._envs.keys() - {"fast"}):
        raise unknown("task", f"brax:{name}", (f"brax:{other}" for other in names))
    parameters = inspect.signature(envs._envs[name]).parameters
    env = None
    if "backend" in parameters:
        env = envs.get_environment(name, backend="mjx")
    elif any(x.kind == x.VAR_KEYWORD for x in parameters.values()):
        # It may hand its keywords on, beside a backend of its own.
        with contextlib.suppress(TypeError):
            env = envs.get_environment(name, backend="mjx")
    env = env or envs.get_environment(name)
    if (backend := getattr(env, "backend", None)) != "mjx" or not hasattr(env, "sys"):
        raise UsageError(
            f"brax:{name} has the backend {backend}, but mcpjax needs a PipelineEnv with "
            'backend="mjx".'
        )
    return Loaded(env, env.sys.mj_model, "pipeline_state", BRAX_EPISODE_STEPS)


def _playground(name: str) -> Loaded:
    try:
        from mujoco_playground import dm_control_suite, locomotion, manipulation, registry
    except ImportError:
        raise UsageError("That task needs MuJoCo Playground: pip install playground") from None
    # The registry's own list is fixed when it is imported.
    if name not in (
        names := dm_control_suite.ALL_ENVS + locomotion.ALL_ENVS + manipulation.ALL_ENVS
    ):
        raise unknown("task", f"playground:{name}", (f"playground:{other}" for other in names))
    settings = registry.get_default_config(name)
    if "impl" in settings:
        settings.impl = "jax"
    env = registry.load(name, settings)
    lengths: Mapping[str, int] = settings
    limit, repeat = lengths.get("episode_length", 0), lengths.get("action_repeat", 1)
    return Loaded(env, env.mj_model, "data", limit, repeat, registry.get_domain_randomizer(name))
