"""A policy that plays live, while the keyboard sets its velocity command."""

from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mcpjax.agents.dense import Weights
from mcpjax.agents.player import Player, actor
from mcpjax.errors import say
from mcpjax.task.environment import View, select
from mcpjax.task.episodes import advance, begin_all, episode_keys

UP, DOWN, LEFT, RIGHT, ENTER = 265, 264, 263, 262, 257
"""GLFW's codes for those keys."""
KEYS = {
    UP: (0, 1),
    DOWN: (0, -1),
    ord(","): (1, 1),
    ord("."): (1, -1),
    LEFT: (2, 1),
    RIGHT: (2, -1),
}
"""The entry of the command that each key changes, and in which direction."""
PRESSES = 5
"""So many take an entry from zero to its limit."""
HELP = (
    "Up and down set the speed, left and right turn, comma and full stop go sideways. Enter stops."
)


class Steering:
    """Until the first of its keys is pressed, the task gives its own commands."""

    def __init__(self, limits: Sequence[float]) -> None:
        self._limits, self._presses, self.is_active = (
            np.array(limits, np.float32),
            np.zeros(3, int),
            False,
        )

    @property
    def command(self) -> Any:
        return self._limits * np.float32(self._presses / PRESSES)

    def press(self, key: int) -> None:
        if key in KEYS:
            entry, way = KEYS[key]
            self._presses[entry] = np.clip(self._presses[entry] + way, -PRESSES, PRESSES)
        elif key == ENTER:
            self._presses[:] = 0
        else:
            return
        self.is_active = True
        say("Forward {:.2f} m/s, sideways {:.2f} m/s, turning {:.2f} rad/s".format(*self.command))


def live_views(player: Player, params: Weights, seed: int, steering: Steering) -> Iterator[View]:
    """Yield the view after each control step, without end. A new episode follows each that ends."""

    @jax.jit
    def step(arrays: Any, memories: Any, episodes: Any, is_steered: Any, command: Any) -> Any:
        env = player.env.given(arrays=arrays)

        def steer(episode: Any) -> Any:
            state, obs = env.observe(env.aimed(episode.state, command), episode.key)
            return select(is_steered, episode._replace(state=state, obs=obs), episode)

        episodes = jax.vmap(steer)(episodes)
        view = jax.tree.map(lambda x: x[0], jax.vmap(env.view)(episodes.state, episodes.obs))
        action, memories, _ = actor(player.agent, params, env)(memories, episodes)
        return memories, advance(env, episodes, action)[0], view

    with player.computing():
        first = jax.jit(lambda keys: begin_all(player.env, keys))(episode_keys(seed, 1))
        state = [player.agent.initial_memories(1), first]
    while True:
        with player.computing():
            given = jnp.array(steering.is_active), steering.command
            *state, view = step(player.env.context.arrays, *state, *given)
        yield jax.device_get(view)
