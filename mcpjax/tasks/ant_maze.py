"""The Ant finds its way round a U, for one reward at its end."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from mcpjax.config.tasks import AntMazeConfig
from mcpjax.physics.dynamics import Scales
from mcpjax.physics.engine import Physics
from mcpjax.spaces import Group
from mcpjax.tasks.ant_arena import GREEN, Marker, Wall
from mcpjax.tasks.ant_body import CONTROL_STEP, AntBody, one_sign
from mcpjax.tasks.markers import with_markers
from mcpjax.tasks.task import FLOOR, TimeStep, View

TIPS = np.array([[0.0, 0.0], [0.0, 8.0]])
"""The start and the goal, each of which is moved by up to a metre along x and along y."""
GOAL_RADIUS = 0.5
WALLS = [
    *(Wall(4, y, 10, 2) for y in (-4, 12)),
    *(Wall(x, 4, 2, 6) for x in (-4, 12)),
    Wall(2, 4, 4, 2),
]


class MazeState(NamedTuple):
    physics: Physics
    goal: Float[Array, " 2"]
    scales: Scales | None = None


class AntMaze:
    """reward = 1 on arrival, which ends the episode"""

    control_step = CONTROL_STEP
    plane = FLOOR

    def __init__(self, config: AntMazeConfig, engine: str) -> None:
        self._body = AntBody(config, engine, WALLS, heights=(-np.inf, np.inf))
        self.simulation = self._body.simulation
        self.model = self._body.scene([Marker(GOAL_RADIUS, GREEN, flat=True)])
        self.episode_steps = config.episode_steps
        self.spaces = self._body.spaces(Group("place", 2, goal=True), Group("goal", 2, goal=True))

    def reset(self, key: PRNGKeyArray) -> tuple[MazeState, Float[Array, " obs"]]:
        position_key, velocity_key, tips_key = jax.random.split(key, 3)
        start = self._body.start(position_key, velocity_key)
        place, goal = TIPS + jax.random.uniform(tips_key, (2, 2), minval=-1, maxval=1)
        physics = start.physics._replace(qpos=start.physics.qpos.at[:2].set(place))
        return MazeState(physics, goal, start.scales), _observe(start.obs, physics, goal)

    def step(
        self, state: MazeState, action: Float[Array, " 8"], key: PRNGKeyArray
    ) -> tuple[MazeState, TimeStep]:
        physics, outcome = self._body.step(state.physics, state.scales, action)
        arrived = jnp.linalg.norm(physics.qpos[:2] - state.goal) <= GOAL_RADIUS
        reward = arrived.astype(jnp.float32)
        return state._replace(physics=physics), outcome._replace(
            obs=_observe(outcome.obs, physics, state.goal),
            reward=reward,
            terminated=outcome.terminated | arrived,
            metrics={"success": reward},
        )

    def locate(self, state: MazeState) -> Float[Array, " 2"]:
        return state.physics.qpos[:2]

    def view(self, state: MazeState) -> View:
        physics = with_markers(self.model, state.physics, jnp.append(state.goal, 0)[None])
        return View(physics, self.locate(state), target=state.goal)


def _observe(
    body: Float[Array, " state"], physics: Physics, goal: Float[Array, " 2"]
) -> Float[Array, " obs"]:
    return jnp.concatenate([one_sign(body), physics.qpos[:2], goal - physics.qpos[:2]])
