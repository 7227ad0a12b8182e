"""A trained policy, for use from NumPy."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mcpjax.errors import UsageError

if TYPE_CHECKING:
    from mcpjax.policies.agent import Agent
    from mcpjax.policies.network import Weights


class Policy:
    """Takes raw observations, and gives actions within their bounds. Get one from `load`."""

    def __init__(self, agent: Agent, params: Weights, seed: int) -> None:
        import jax

        def act(params: Weights, carry: Any, obs: Any, first: Any, key: Any) -> Any:
            with jax.default_matmul_precision("highest"):
                return agent.act(params, carry, obs, first, key)

        self._agent = agent
        self._params = jax.device_put(params)
        self._act = jax.jit(act)
        self._random = np.random.default_rng(seed)

    def predict(
        self,
        obs: ArrayLike,
        state: Any = None,
        episode_start: ArrayLike | None = None,
        deterministic: bool = False,
    ) -> tuple[NDArray[np.float32], Any]:
        """The action for one observation or for a batch, and the state, as in Stable-Baselines3.

        Args:
            obs: Raw, with shape `(obs,)` or `(rows, obs)`.
            state: What the last call returned. It is None for a policy with no memory.
            episode_start: For each row, whether this observation begins an episode.
            deterministic: Take the likeliest action and do not sample.
        """
        key = None if deterministic else self._random.integers(2**32, size=2, dtype=np.uint32)
        rows, single = self._as_rows(obs)
        action, state, _ = self._act(self._params, state, rows, _starts(episode_start, rows), key)
        return np.array(action)[0] if single else np.array(action), state

    def gate_weights(self, obs: ArrayLike) -> NDArray[np.float32]:
        """The weight in [0, 1] that an MCP's gate gives each primitive, for raw observations."""
        rows, single = self._as_rows(obs)
        _, _, extras = self._act(self._params, None, rows, _starts(None, rows), None)
        if "gate_weights" not in extras:
            raise UsageError(
                f"Only an MCP policy has gate weights, and this is an {self._agent.policy.kind}."
            )
        weights = np.array(extras["gate_weights"])
        return weights[0] if single else weights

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
        if array.ndim not in (1, 2) or array.shape[-1] != spaces.obs_size:
            raise UsageError(
                f"This policy takes observations of size {spaces.describe()}, one or a batch, "
                f"and was given shape {array.shape}."
            )
        if not np.isfinite(array).all():
            raise UsageError("The observation holds NaN or infinity.")
        return np.atleast_2d(array), array.ndim == 1


def _starts(episode_start: ArrayLike | None, rows: NDArray[np.float32]) -> NDArray[np.bool_]:
    if episode_start is None:
        return np.zeros(len(rows), bool)
    starts = np.asarray(episode_start, bool).ravel()
    if len(starts) not in (1, len(rows)):
        raise UsageError(f"episode_start has {len(starts)} entries for {len(rows)} observations.")
    return np.broadcast_to(starts, len(rows))
