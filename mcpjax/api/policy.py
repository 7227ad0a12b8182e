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
    """A trained policy, which maps raw observations to actions within their bounds.

    `load` and `Run.policy` return one. Call `predict` from NumPy code, and `apply` from inside a
    JAX program. The policy normalises its observations itself.
    """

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
        """The number of skills that `predict` can perform, or 0 if this is not a skill policy."""
        return self._agent.skills

    @property
    def params(self) -> Mapping[str, Array]:
        """The weights by name, as a read-only pytree for `apply` and for optimisers."""
        from mcpjax.api.pure import parameters

        return parameters(self._agent, self._arrays)

    @property
    def statistics(self) -> Mapping[str, Array]:
        """The running means and variances that standardise the inputs, by name.

        They are not part of `params`, so an optimiser does not change them.
        """
        from mcpjax.api.pure import statistics

        return statistics(self._agent, self._arrays)

    def with_params(self, params: Mapping[str, ArrayLike]) -> Policy:
        """Return a copy of the policy in which some arrays are replaced.

        You can evaluate, render and export the copy like any other policy.

        Args:
            params: The new arrays, under their names in `Policy.params` or `Policy.statistics`.
        """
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
        """Return the action and the next state, as a pure function for `jit`, `vmap` and `grad`.

        Args:
            params: The weights, with all the names that `Policy.params` has.
            obs: One raw observation, or a batch with a row for each.
            state: The state that the previous call returned, or None to begin an episode. Only a
                policy with memory needs it. The state for one observation has no batch axis.
            episode_start: For each row, whether the observation is the first of an episode.
            key: A JAX random key with which to sample the action. Without a key, the action is
                deterministic.
            skill: For a skill policy, the skill to perform, as in `predict`.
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

        The distribution is over the action before it is clipped to its bounds or changed by an
        instinct. For a selector, it is over the skills. If `policy.explore` is "weights", it is
        over the gate's logits.

        The arguments are those of `apply`, and `params` defaults to the policy's own weights. The
        method works under `jit`, `vmap` and `grad`.
        """
        from mcpjax.api.pure import distribution

        state = self._given_state(state, episode_start, "distribution")
        params = self.params if params is None else params
        with usual_jax():
            return distribution(self._agent, self._arrays, params, obs, state, episode_start, skill)

    def initial_state(self, rows: int | None = None) -> Any:
        """Return a state with which to begin a `jax.lax.scan` over `apply`.

        Set `episode_start` to True in the first step. A policy without memory returns None.

        Args:
            rows: The batch size. By default the state is for one observation, with no batch axis.
        """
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
        """Return the action and the next state, like `predict` in Stable-Baselines3.

        Args:
            obs: One raw observation, or a batch with a row for each.
            state: The state that the previous call returned. A policy without memory returns None.
            episode_start: For each row, whether the observation is the first of an episode.
            deterministic: Whether to take the most likely action instead of sampling one.
            skill: For a skill policy, the index of the skill to perform, or an index for each row.
                A policy with continuous skills also accepts a direction, as a vector of floats.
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
        """Return the weight, from 0 to 1, that an MCP's gate gives to each primitive.

        The arguments are those of `predict`.
        """
        if (kind := self._agent.driver.policy.kind) != "mcp":
            raise UsageError(
                f"Only an MCP policy has gate weights, but this policy's kind is {kind}."
            )
        rows, single = self._as_rows(obs)
        first, skills = _starts(episode_start, rows), self._agent.skill_rows(skill, len(rows))
        _, _, extras = self._actor.call("act", rows, state, first, None, skills)
        weights = np.array(extras["gate_weights"])
        return weights[0] if single else weights

    def skill_towards(self, start: ArrayLike, goal: ArrayLike) -> NDArray[np.float32]:
        """Return the continuous skill that leads from `start` towards `goal`.

        Call this again at every step, and pass the result to `predict` as `skill`.

        Args:
            start: The current values of `discovery.features`, such as x and y, or a batch of them.
            goal: The values to reach, or a row of values for each row of `start`.
        """
        if not (self._agent.skill_space and self._agent.skill_space.dimensions):
            raise UsageError("Only a policy with continuous skills can be led towards a goal.")
        try:
            ends = np.array(np.broadcast_arrays(start, goal), np.float32)
        except (TypeError, ValueError):
            raise UsageError(
                "start and goal must be arrays of numbers with the same shape."
            ) from None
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
                f"An observation must be an array of {spaces.obs_size} numbers, "
                f"but the given {type(obs).__name__} cannot be converted to one."
            ) from None
        spaces.check_observations(array.shape)
        if not np.isfinite(array).all():
            raise UsageError("The observation contains NaN or infinity. Give finite numbers.")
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
            raise UsageError(
                f"The state does not match a batch of {len(rows)} observations. Pass the state "
                "from the previous call with this batch size, or None to begin new episodes."
            )
        return self._act(self._params, state, rows, first, key, skills)

    def towards(self, ends: NDArray[np.float32]) -> NDArray[np.float32]:
        from mcpjax.methods.skills.objective import FEATURES

        size = len(self._params[f"{FEATURES}/mean"])
        if ends.ndim not in (2, 3) or ends.shape[-1] != size or not np.isfinite(ends).all():
            raise UsageError(
                f"These skills differ in {size} features, so start and goal each need {size} "
                f"finite numbers, or rows of them. Their shape is {ends.shape[1:]}."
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
        raise UsageError(
            f"episode_start has {len(starts)} entries for {len(rows)} observations. "
            "Give a single value, or one for each observation."
        )
    return np.broadcast_to(starts, len(rows))
