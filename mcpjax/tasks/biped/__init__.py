"""The experiment of the MCP paper (Peng et al. 2019): primitives learn to walk, and are reused.

The rewards are the paper's, with the pelvis in the place of the centre of mass.
"""

from typing import Annotated, Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax import Array

from mcpjax import Bounds, State
from mcpjax.tasks.biped import walks
from mcpjax.tasks.biped.body import BipedBody, WalkingBiped, unit
from mcpjax.tasks.lidar import discs
from mcpjax.tracking import Clip, Tracking

WALKS = 48
TARGET_RADIUS = 0.5
BALL_RADIUS, BALL_MASS = 0.2, 0.43
BOX_SIZE, BOX_MASS, TABLE_HEIGHT, CHEST_RADIUS = 0.2, 5.0, 0.9, 0.12
GREEN = (0.15, 0.75, 0.2, 0.6)
_G, _J = mujoco.mjtGeom, mujoco.mjtJoint


class BipedPrimitives(BipedBody, Tracking, name="biped-primitives"):
    """A biped follows generated walks, turns and side steps."""

    residual_actions, alive_bonus = False, 1.0

    def make_clips(self) -> list[Clip]:
        return [Clip(f"walk-{x}", walks.random_walk(x), walks.FPS) for x in range(WALKS)]


class BipedHeading(WalkingBiped, name="biped-heading"):
    """The biped walks at 1 m/s in a direction that drifts."""

    def start(self, state: State, key: Array) -> State:
        body_key, key = jax.random.split(key)
        state, angle = super().start(state, body_key), jax.random.uniform(key, maxval=2 * np.pi)
        return state.replace(extras=state.extras | {"angle": angle})

    def observe(self, state: State) -> dict[str, Any]:
        wanted = self.from_heading(state, _direction(state.extras["angle"]))
        return super().observe(state) | {"goal": wanted}

    def reward(self, before: State, action: Array, after: State) -> Array:
        speed = _direction(after.extras["angle"]) @ after.qvel[:2]
        return jnp.exp(-4 * (speed - 1) ** 2) * ~self.terminated(after)

    def update(self, state: State, key: Array) -> State:
        body_key, key = jax.random.split(key)
        angle = state.extras["angle"] + jax.random.uniform(key, minval=-0.15, maxval=0.15)
        state = super().update(state, body_key)
        return state.replace(extras=state.extras | {"angle": angle})

    def draw_markers(self, state: State) -> list[dict[str, Any]]:
        above = jnp.append(state.qpos[:2], 1.5)
        tip = above + 0.8 * jnp.append(_direction(state.extras["angle"]), 0)
        return [{"type": "arrow", "fromto": [above, tip], "rgba": GREEN}]


class Delivery(WalkingBiped):
    """The biped must go to an object, and bring that to a target."""

    metric_reductions = {"success": "final"}

    farthest: Annotated[float, Bounds(1)] = 5.0
    """The object starts from 1 m to this far from the biped, and its target as far from it."""

    def draw_places(self, key: Array) -> Array:
        """Return the object's place and the target's."""
        angles, shares = jax.random.uniform(key, (2, 2))
        ways = (1 + shares[:, None] * (self.farthest - 1)) * _direction(2 * np.pi * angles)
        return jnp.cumsum(ways, axis=0)

    def approach_terms(self, state: State, place: Array, velocity: Array) -> tuple[Array, ...]:
        """Return how far each speed is short of 1 m/s, and each distance, all squared.

        The first two are of the biped to the object, and the others of the object to the target.
        """
        ways = place - state.qpos[:2], state.extras["target"] - place
        speeds = unit(ways[0]) @ state.qvel[:2], unit(ways[1]) @ velocity
        pairs = zip(speeds, ways, strict=True)
        return tuple(x for speed, way in pairs for x in (jnp.minimum(speed - 1, 0) ** 2, way @ way))

    def draw_markers(self, state: State) -> list[dict[str, Any]]:
        return [discs(state.extras["target"][None], TARGET_RADIUS, 0.01, GREEN)]

    def draw_map(self, state: State) -> dict[str, Any]:
        return {"target": state.extras["target"]}


class BipedDribble(Delivery, name="biped-dribble"):
    """The biped dribbles a ball to a target, and leaves it there."""

    def mjcf(self) -> mujoco.MjSpec:
        """A free joint has one damping for all axes, and a ball's drag and spin need their own."""
        spec = super().mjcf()
        ball = spec.worldbody.add_body(name="ball", pos=(0, 0, BALL_RADIUS))
        for axis in np.eye(3):
            ball.add_joint(type=_J.mjJNT_SLIDE, axis=axis, damping=0.5 * BALL_MASS, armature=0)
        ball.add_joint(type=_J.mjJNT_BALL, damping=0.2 * BALL_MASS * BALL_RADIUS**2, armature=0)
        surface = {"contype": 2, "conaffinity": 1, "priority": 1, "friction": (0.4, 0, 0)}
        ball.add_geom(
            type=_G.mjGEOM_SPHERE, size=[BALL_RADIUS] * 3, mass=BALL_MASS, rgba=[1] * 4, **surface
        )
        return spec

    def start(self, state: State, key: Array) -> State:
        body_key, key = jax.random.split(key)
        state, (ball, target) = super().start(state, body_key), self.draw_places(key)
        qpos = state.qpos.at[-7:-5].set(ball)
        return state.replace(qpos=qpos, extras=state.extras | {"target": target})

    def observe(self, state: State) -> dict[str, Any]:
        ball = state.body("ball")
        ways = ball.pos[:2] - state.qpos[:2], state.extras["target"] - ball.pos[:2]
        goal = [*(self.sighted(state, x) for x in ways), self.from_heading(state, ball.linvel[:2])]
        return super().observe(state) | {"goal": jnp.concatenate(goal)}

    def reward(self, before: State, action: Array, after: State) -> Array:
        """As in its author's later code, a ball at the target and within 2 m earns the full 1."""
        ball = after.body("ball")
        slow, far, ball_slow, ball_far = self.approach_terms(after, ball.pos[:2], ball.linvel[:2])
        shaped = 0.1 * jnp.exp(-1.5 * slow) + 0.1 * jnp.exp(-0.5 * far)
        shaped += 0.3 * jnp.exp(-ball_slow) + 0.5 * jnp.exp(-0.5 * ball_far)
        is_there = (ball_far < TARGET_RADIUS**2) & (far < 2**2)
        return jnp.where(is_there, 1, shaped) * ~self.terminated(after)

    def log_metrics(self, state: State) -> dict[str, Any]:
        distance = jnp.linalg.norm(state.extras["target"] - state.body("ball").pos[:2])
        success = (distance < TARGET_RADIUS) & ~self.terminated(state)
        return super().log_metrics(state) | {"success": success}


class BipedCarry(Delivery, name="biped-carry"):
    """The biped fetches a box of 5 kg from one table, and carries it to another.

    The box sticks to the chest where that touches it, until it is over the target. The biped then
    bears the box's weight, but not its inertia.
    """

    def mjcf(self) -> mujoco.MjSpec:
        spec = super().mjcf()
        box = spec.worldbody.add_body(name="box", mocap=True)
        box.add_geom(type=_G.mjGEOM_BOX, size=[BOX_SIZE] * 3, rgba=(0.85, 0.35, 0.2, 1))
        for name in ("source", "target"):
            table, grey = spec.worldbody.add_body(name=name, mocap=True), (0.45, 0.47, 0.55, 1)
            leg = 0, 0, 0, 0, 0, TABLE_HEIGHT - 0.05
            table.add_geom(size=[0.04] * 3, fromto=leg, contype=4, rgba=grey)
            top = {"size": (0.15, 0.01, 0), "pos": (0, 0, TABLE_HEIGHT - 0.01), "rgba": grey}
            table.add_geom(type=_G.mjGEOM_CYLINDER, **top)
        return spec

    def start(self, state: State, key: Array) -> State:
        body_key, key = jax.random.split(key)
        state, (source, target) = super().start(state, body_key), self.draw_places(key)
        places = jnp.array([_on_table(source), jnp.append(source, 0), jnp.append(target, 0)])
        extras = {"target": target, "grip": jnp.zeros(3), "held": False, "delivered": False}
        return state.replace(mocap_pos=places, extras=state.extras | extras)

    def observe(self, state: State) -> dict[str, Any]:
        box, source, target = state.mocap_pos[:, :2] - state.qpos[None, :2]
        goal = [self.sighted(state, x) for x in (box, source, target)]
        stage = jnp.array([state.extras["held"], state.extras["delivered"]])
        return super().observe(state) | {"goal": jnp.concatenate([*goal, stage])}

    def reward(self, before: State, action: Array, after: State) -> Array:
        box = self._box(after)[:2]
        velocity = (box - before.mocap_pos[0, :2]) / self.dt
        slow, far, box_slow, box_far = self.approach_terms(after, box, velocity)
        shaped = 0.1 * jnp.exp(-1.5 * slow) + 0.2 * jnp.exp(-0.25 * far)
        shaped += 0.3 * jnp.exp(-box_slow) + 0.4 * jnp.exp(-0.5 * box_far)
        return jnp.where(after.extras["delivered"], 1, shaped) * ~self.terminated(after)

    def update(self, state: State, key: Array) -> State:
        state, extras = super().update(state, key), state.extras
        chest, box = state.site("chest"), self._box(state)
        gap = jnp.linalg.norm((jnp.abs(chest.pos - box) - BOX_SIZE).clip(0))
        arrives = extras["held"] & (jnp.linalg.norm(box[:2] - extras["target"]) < TARGET_RADIUS)
        delivered = extras["delivered"] | arrives
        held = (extras["held"] | (gap < CHEST_RADIUS)) & ~delivered
        grip = jnp.where(extras["held"], extras["grip"], (box - chest.pos) @ chest.mat)
        pelvis, weight = self.model.body("pelvis"), held * BOX_MASS * self.model.opt.gravity
        centre = self.base(state).pos + self.base(state).mat @ pelvis.ipos
        load = jnp.append(weight, jnp.cross(box - centre, weight))
        box = jnp.where(delivered, _on_table(extras["target"]), box)
        return state.replace(
            mocap_pos=state.mocap_pos.at[0].set(box),
            xfrc_applied=state.xfrc_applied.at[pelvis.id].add(load),
            extras=state.extras | {"grip": grip, "held": held, "delivered": delivered},
        )

    def log_metrics(self, state: State) -> dict[str, Any]:
        success = state.extras["delivered"] & ~self.terminated(state)
        return super().log_metrics(state) | {"success": success}

    def _box(self, state: State) -> Array:
        chest = state.site("chest")
        carried = chest.pos + chest.mat @ state.extras["grip"]
        return jnp.where(state.extras["held"], carried, state.mocap_pos[0])


def _direction(angle: Array) -> Array:
    return jnp.stack([jnp.cos(angle), jnp.sin(angle)], axis=-1)


def _on_table(place: Array) -> Array:
    return jnp.append(place, TABLE_HEIGHT + BOX_SIZE)
