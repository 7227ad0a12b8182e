"""A trained policy, for use from NumPy or within a JAX program."""

from __future__ import annotations

import contextlib
import json
import pickle
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mcpjax.errors import UsageError
from mcpjax.extensions import NETWORKS, is_shipped
from mcpjax.hardware import cpu
from mcpjax.process import PerProcess, usual_jax

if TYPE_CHECKING:
    from jax import Array

    from mcpjax.agents.agent import Agent
    from mcpjax.agents.dense import Weights


class Origin(NamedTuple):
    run: str
    step: int


class _Omitted:
    """The default of an argument for which None has a meaning."""

    def __repr__(self) -> str:
        return "<omitted>"


_OMITTED = _Omitted()


class Policy:
    """Takes raw observations, and gives actions within their bounds. Get one from `load`."""

    def __init__(self, agent: Agent, params: Weights, seed: int, origin: Origin) -> None:
        self._stored, self._origin = _PortableAgent(agent), origin
        self._actor = PerProcess(_Actor, self._stored, params)
        self._random = np.random.default_rng(seed)
        self._last_call_began = False

    def __repr__(self) -> str:
        agent, spaces = self._agent, self._agent.spaces
        layers = " > ".join(f"{layer.name} ({layer.policy.kind})" for layer in agent.layers)
        origin = f" of {self._origin.run} at step {self._origin.step:,}"
        skills = f", {self.skills} skills" if self.skills else ""
        sizes = f"{spaces.obs_size} observations, {spaces.action_size} actions{skills}"
        return f"<Policy{origin}: {layers}; {sizes}>"

    @property
    def _arrays(self) -> Weights:
        return dict(self._actor.arguments[1])

    @property
    def _agent(self) -> Agent:
        return self._stored.agent

    @property
    def skills(self) -> int:
        """How many skills `predict` can be told to perform; 0 if it is not a skill policy."""
        return self._agent.skills

    @property
    def params(self) -> Mapping[str, Array]:
        """The weights, by name, as a read-only pytree for `apply` and for optimisers."""
        from mcpjax.api.pure import parameters

        return parameters(self._agent, self._arrays)

    @property
    def statistics(self) -> Mapping[str, Array]:
        """The running mean and variance that standardise the inputs. They are not weights."""
        from mcpjax.api.pure import statistics

        return statistics(self._agent, self._arrays)

    def with_params(self, params: Mapping[str, ArrayLike]) -> Policy:
        """A copy with some `params` or `statistics` replaced, to evaluate, film or export."""
        from mcpjax.api.pure import checked

        arrays = self._arrays | checked(self._agent, params)
        return Policy(self._agent, arrays, int(self._random.integers(2**32)), self._origin)

    def apply(
        self,
        params: Mapping[str, Array],
        obs: ArrayLike,
        state: Any = _OMITTED,
        episode_start: ArrayLike | None = None,
        *,
        key: Array | None = None,
        skill: ArrayLike | None = None,
    ) -> tuple[Array, Any]:
        """`predict` as a pure function, for `jit`, `vmap` and `grad`. It samples only with a `key`.

        A policy with a memory needs a `state`, where None begins an episode. The state for one
        observation has no batch axis.
        """
        from mcpjax.api.pure import apply

        state = self._given_state(state, episode_start, "apply")
        with usual_jax():
            return apply(self._agent, self._arrays, params, obs, state, episode_start, key, skill)

    def distribution(
        self,
        obs: ArrayLike,
        state: Any = _OMITTED,
        episode_start: ArrayLike | None = None,
        *,
        params: Mapping[str, Array] | None = None,
        skill: ArrayLike | None = None,
    ) -> Any:
        """Return the distribution that the policy samples from, as a `distrax.Distribution`.

        It is over the action before that is clipped to its bounds or changed by an instinct. For a
        selector it is over the skills, and with `policy.explore` weights over the gate's logits.
        The arguments are those of `apply`, and it works under `jit`, `vmap` and `grad`.
        """
        from mcpjax.api.pure import distribution

        state = self._given_state(state, episode_start, "distribution")
        params = self.params if params is None else params
        with usual_jax():
            return distribution(self._agent, self._arrays, params, obs, state, episode_start, skill)

    def initial_state(self, rows: int | None = None) -> Any:
        """A state to begin a `scan` of `apply` with, and `episode_start` true. It may be None."""
        with usual_jax():
            state = self._agent.pack(self._agent.initial_memories(rows or 1))
        return state if rows or state is None else state[0]

    def predict(
        self,
        obs: ArrayLike,
        state: Any = None,
        episode_start: ArrayLike | None = None,
        deterministic: bool = False,
        *,
        skill: ArrayLike | None = None,
    ) -> tuple[NDArray[np.float32], Any]:
        """The action for one observation or for a batch, and the state, as in Stable-Baselines3.

        Args:
            obs: Raw, with shape `(obs,)` or `(rows, obs)`.
            state: What the last call returned. It is None for a policy with no memory.
            episode_start: For each row, whether this observation begins an episode.
            deterministic: Take the likeliest action and do not sample.
            skill: For a skill policy, the one to perform, from 0; or one for each row.
                Continuous skills also take a direction, as a vector of floats.
        """
        key = None if deterministic else self._random.integers(2**32, size=2, dtype=np.uint32)
        rows, single = self._as_rows(obs)
        first, skills = _starts(episode_start, rows), self._agent.skill_rows(skill, len(rows))
        if state is None and self._last_call_began and not first.all():
            raise UsageError(
                "This policy remembers earlier steps. Pass the state that predict "
                "returned, or episode_start=True at the start of an episode."
            )
        action, following, _ = self._actor.call("act", rows, state, first, key, skills)
        # One call without a state begins an episode. A second in a row has dropped the state.
        self._last_call_began = state is None and following is not None
        return np.array(action)[0] if single else np.array(action), following

    def gate_weights(
        self,
        obs: ArrayLike,
        state: Any = None,
        episode_start: ArrayLike | None = None,
        *,
        skill: ArrayLike | None = None,
    ) -> NDArray[np.float32]:
        """The weight in [0, 1] that an MCP's gate gives each primitive. Arguments as `predict`."""
        if (kind := self._agent.driver.policy.kind) != "mcp":
            raise UsageError(f"Only an MCP policy has gate weights, and this is an {kind}.")
        rows, single = self._as_rows(obs)
        first, skills = _starts(episode_start, rows), self._agent.skill_rows(skill, len(rows))
        _, _, extras = self._actor.call("act", rows, state, first, None, skills)
        weights = np.array(extras["gate_weights"])
        return weights[0] if single else weights

    def skill_towards(self, start: ArrayLike, goal: ArrayLike) -> NDArray[np.float32]:
        """The continuous skill that leads from `start` to `goal`. Ask again at every step.

        Args:
            start: The present values of `discovery.features`, such as x and y; or a batch of them.
            goal: Those to reach, or one for each row.
        """
        if not (self._agent.skill_space and self._agent.skill_space.dimensions):
            raise UsageError("Only a policy with continuous skills can be led towards a goal.")
        try:
            ends = np.array(np.broadcast_arrays(start, goal), np.float32)
        except (TypeError, ValueError):
            raise UsageError("start and goal must be arrays of numbers, of one shape.") from None
        return np.array(self._actor.call("towards", ends))

    def _given_state(self, state: Any, episode_start: ArrayLike | None, method: str) -> Any:
        if state is _OMITTED and self._agent.state_size and episode_start is not True:
            raise UsageError(
                f"This policy remembers earlier steps, so {method} needs the state that the last "
                "step returned. To begin an episode, pass state=None or episode_start=True."
            )
        return None if state is _OMITTED else state

    def _as_rows(self, obs: ArrayLike) -> tuple[NDArray[np.float32], bool]:
        """`obs` as a batch, and whether it was a single one."""
        spaces = self._agent.spaces
        try:
            array = np.asarray(obs, np.float32)
        except (TypeError, ValueError):
            raise UsageError(
                f"An observation is an array of {spaces.obs_size} numbers, "
                f"and this {type(obs).__name__} is not one."
            ) from None
        spaces.check_observations(array.shape)
        if not np.isfinite(array).all():
            raise UsageError("The observation holds NaN or infinity.")
        return np.atleast_2d(array), array.ndim == 1


class _PortableAgent:
    """It is pickled as its spec, with the user's networks that it has."""

    def __init__(self, agent: Agent) -> None:
        self.agent = agent

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        spec = json.dumps(self.agent.spec)
        networks = {
            name: kind
            for name, kind in NETWORKS.items()
            if f'"{name}"' in spec and not is_shipped(kind)
        }
        return _unpickled, (spec, cloudpickle.dumps(networks))


def _unpickled(spec: str, networks: bytes) -> _PortableAgent:
    from mcpjax.agents.agent import agent_from_spec

    NETWORKS.update(pickle.loads(networks) | NETWORKS)
    with usual_jax():
        return _PortableAgent(agent_from_spec(json.loads(spec)))


class _Actor:
    def __init__(self, stored: _PortableAgent, params: Weights) -> None:
        import jax

        def act(params: Weights, state: Any, obs: Any, first: Any, key: Any, skill: Any) -> Any:
            agent = stored.agent
            with jax.default_matmul_precision("highest"):
                given = agent.unpack(state), agent.spaces.split(obs), first, key, skill
                action, memories, info = agent.act(params, *given)
            return action, agent.pack(memories), info

        def encode(params: Weights, features: Any) -> Any:
            from mcpjax.methods.skills import metra, objective

            return metra.encode(params, objective.standardize(params, features))

        self._encode = jax.jit(encode)
        self._agent, self._device = stored.agent, None
        # So small a network is done on a CPU before its input would have reached a GPU.
        with contextlib.suppress(UsageError):
            self._device = cpu()
        self._params, self._act = jax.device_put(params, self._device), jax.jit(act)

    def act(self, rows: NDArray[np.float32], state: Any, first: Any, key: Any, skills: Any) -> Any:
        shape = len(rows), self._agent.state_size
        if state is None or not shape[1]:
            state, first = np.zeros(shape, np.float32), np.ones_like(first)
        elif np.shape(state) != shape:
            raise UsageError(f"This is not the state that predict gave for {len(rows)} rows.")
        return self._act(self._params, state, rows, first, key, skills)

    def towards(self, ends: NDArray[np.float32]) -> NDArray[np.float32]:
        from mcpjax.methods.skills.objective import FEATURES

        size = len(self._params[f"{FEATURES}/mean"])
        if ends.ndim not in (2, 3) or ends.shape[-1] != size or not np.isfinite(ends).all():
            raise UsageError(
                f"These skills differ in {size} features, so start and goal each need {size} "
                f"finite numbers, or rows of them. They have the shape {ends.shape[1:]}."
            )
        start, goal = np.split(np.array(self._encode(self._params, ends.reshape(-1, size))), 2)
        # At the goal itself, any direction will do.
        shift = np.where((goal == start).all(axis=1, keepdims=True), np.float32(1), goal - start)
        directions = shift / np.linalg.norm(shift, axis=1, keepdims=True)
        return np.reshape(directions, (*ends.shape[1:-1], -1))


def _starts(episode_start: ArrayLike | None, rows: NDArray[np.float32]) -> NDArray[np.bool_]:
    if episode_start is None:
        return np.zeros(len(rows), bool)
    starts = np.asarray(episode_start, bool).ravel()
    if len(starts) not in (1, len(rows)):
        raise UsageError(f"episode_start has {len(starts)} entries for {len(rows)} observations.")
    return np.broadcast_to(starts, len(rows))
