"""Gymnasium's Ant, which walks along a heading or from one waypoint to the next."""

from typing import Annotated, Any, Literal

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax import Array

import mcpjax
from mcpjax import Bounds, State, UsageError
from mcpjax.tasks.locomotion import gymnasium_file

Positive = Annotated[float, Bounds(0, above=True)]
CONTROL_STEP = 0.05
START_NOISE = 0.1


class AntBody(mcpjax.Task):
    """The base class of the Ant tasks."""

    substeps = 5
    """Physics steps in a 50 ms control step. The reference model has 5."""
    max_contacts = 25
    position_labels = ("x, m", "y, m")
    healthy_heights = (0.2, 1.0)

    contact_forces: bool = False
    """Add the 84 clipped contact forces to the observation."""
    mass_scale: tuple[Positive, ...] = (1.0,)
    """Scales every mass. If you give two numbers, each episode samples a scale between them."""
    friction_scale: tuple[Positive, ...] = (1.0,)
    """Scales sliding friction. If you give two numbers, each episode samples a scale between
    them."""
    end_when_flipped: bool = False
    """End a training episode when the Ant is on its back. Evaluations ignore this setting."""
    integrator: Literal["rk4", "euler"] = "rk4"
    """The integrator for training. Evaluations always use rk4."""

    @property
    def scoring_settings(self) -> dict[str, Any]:
        """Gymnasium's own physics, with the scales in their ranges that are nearest to 1."""
        ranges = {"mass_scale": self.mass_scale, "friction_scale": self.friction_scale}
        nearest = {name: min(max(1.0, x[0]), x[-1]) for name, x in ranges.items()}
        return nearest | {"end_when_flipped": False, "integrator": "rk4", "substeps": 5}

    def check_settings(self) -> None:
        check_range("task.mass_scale", self.mass_scale, "0.8 1.2")
        check_range("task.friction_scale", self.friction_scale, "0.8 1.2")

    def mjcf(self) -> mujoco.MjSpec:
        spec, kinds = mujoco.MjSpec.from_file(str(gymnasium_file("ant.xml"))), mujoco.mjtIntegrator
        spec.option.integrator = kinds.mjINT_RK4 if self.integrator == "rk4" else kinds.mjINT_EULER
        spec.option.timestep = CONTROL_STEP / self.substeps
        # With such a sensor, MuJoCo computes the contact forces along with the step.
        spec.body("torso").add_site(name="imu", group=5)
        site = {"objtype": mujoco.mjtObj.mjOBJ_SITE, "objname": "imu"}
        spec.add_sensor(name="imu", type=mujoco.mjtSensor.mjSENS_ACCELEROMETER, **site)
        return spec

    def randomize_model(self, model: mujoco.MjModel, random: np.random.Generator) -> None:
        mass, friction = (
            random.uniform(x[0], x[-1]) for x in (self.mass_scale, self.friction_scale)
        )
        model.body_mass *= mass
        model.body_inertia *= mass
        model.geom_friction[:, 0] *= friction

    def start(self, state: State, key: Array) -> State:
        position_key, velocity_key = jax.random.split(key)
        offset = jax.random.uniform(position_key, state.qpos.shape, minval=-1, maxval=1)
        velocity = jax.random.normal(velocity_key, state.qvel.shape)
        return state.replace(qpos=state.qpos + START_NOISE * offset, qvel=START_NOISE * velocity)

    def terminated(self, state: State) -> Array:
        (lowest, highest), height = self.healthy_heights, state.qpos[2]
        # The vertical part of the torso's up axis, from its quaternion.
        upright = 1 - 2 * jnp.sum(state.qpos[4:6] ** 2)
        return (height < lowest) | (height > highest) | (self.end_when_flipped & (upright < 0))

    def position(self, state: State) -> Array:
        return state.qpos[:2]

    def observe_body(self, state: State, turns: bool = True) -> dict[str, Array]:
        """A full turn negates the torso's quaternion, so an Ant that `turns` sees it with w > 0."""
        pose = state.qpos[2:]
        pose = pose.at[1:5].multiply(jnp.where(pose[1] < 0, -1, 1)) if turns else pose
        forces = {"contact_forces": clipped_forces(state)} if self.contact_forces else {}
        return {"position": pose, "velocity": state.qvel, **forces}

    def body_rewards(self, action: Array, after: State) -> dict[str, Any]:
        """Return the terms of Gymnasium's reward, apart from the one for speed."""
        contact = -5e-4 * jnp.sum(clipped_forces(after) ** 2)
        return {"alive": 1, "control": -0.5 * jnp.sum(action**2), "contact": contact}


class Ant(AntBody, name="ant"):
    """Gymnasium's Ant, rewarded for its speed along a heading."""

    alternative_settings = (("headings", "heading_range"),)

    headings: tuple[float, ...] = (0.0, 90.0, 180.0, 270.0)
    """The headings that episodes sample from, in degrees anticlockwise from +x. Give one heading to
    use it in every episode."""
    heading_range: tuple[float, ...] = ()
    """Sample the heading uniformly between these two angles in degrees, instead of from
    headings."""
    observe_heading: bool = True
    """Append the heading's cosine and sine to the observation."""

    def __init__(self) -> None:
        self.goal_groups = self.unnormalized_groups = ["heading"] if self.observe_heading else []

    def check_settings(self) -> None:
        super().check_settings()
        span = self.heading_range
        if span and (len(span) != 2 or span[0] > span[1]):
            raise UsageError(
                f"task.heading_range must be a lower and an upper angle, such as 270 360, "
                f"not {list(span)}."
            )
        if not self.observe_heading and len(set(self.headings or span)) > 1:
            raise UsageError(
                "With task.observe_heading off, the policy cannot tell which way to go. Give one "
                "heading, such as --task.headings 0."
            )

    def start(self, state: State, key: Array) -> State:
        body_key, key = jax.random.split(key)
        if self.heading_range:
            degrees = jax.random.uniform(key, (), float, *self.heading_range)
        else:
            degrees = jax.random.choice(key, jnp.array(self.headings))
        return self.set_goal(super().start(state, body_key), direction(jnp.radians(degrees)))

    def set_goal(self, state: State, goal: Array) -> State:
        return state.replace(extras={"heading": goal})

    def observe(self, state: State) -> dict[str, Any]:
        goal = {"heading": state.extras["heading"]} if self.observe_heading else {}
        return self.observe_body(state, turns=False) | goal

    def reward(self, before: State, action: Array, after: State) -> dict[str, Any]:
        velocity = (after.qpos[:2] - before.qpos[:2]) / CONTROL_STEP
        speed = jnp.sum(velocity * after.extras["heading"])
        return {"heading": speed} | self.body_rewards(action, after)

    def draw_map(self, state: State) -> dict[str, Any]:
        return {"heading": state.extras["heading"]}


class AntWaypoints(AntBody, name="ant-waypoints"):
    """The Ant walks to one random waypoint after another."""

    goal_groups = ("heading", "distance", "relative_heading")
    unnormalized_groups = ("heading", "relative_heading")
    metric_reductions = {"waypoints": "sum"}

    reward_: Literal["dense", "sparse"] = "dense"
    """The sparse reward is 1 for each waypoint reached. The dense reward adds the speed towards the
    waypoint, and the Ant's alive, control and contact terms."""
    waypoint_distance: tuple[Positive, ...] = (3.0, 6.0)
    """The minimum and the maximum distance from the Ant to a new waypoint, in metres."""
    waypoint_radius: Positive = 1.0
    """A waypoint is reached when the torso is within this many metres of it."""

    def check_settings(self) -> None:
        super().check_settings()
        check_range("task.waypoint_distance", self.waypoint_distance, "3 6")
        if self.waypoint_distance[0] <= self.waypoint_radius:
            raise UsageError(
                f"task.waypoint_distance ({self.waypoint_distance[0]}) must be more than "
                f"task.waypoint_radius ({self.waypoint_radius}), or a new waypoint may count as "
                "reached at once."
            )

    def start(self, state: State, key: Array) -> State:
        body_key, key = jax.random.split(key)
        state = super().start(state, body_key)
        return state.replace(extras={"waypoint": self._new_waypoint(state, key)})

    def observe(self, state: State) -> dict[str, Any]:
        heading, distance = _bearing(state)
        # An Ant that steers by turning needs the heading as its torso sees it.
        relative = direction(jnp.arctan2(heading[1], heading[0]) - yaw(state))
        goal = {"heading": heading, "distance": distance, "relative_heading": relative}
        return self.observe_body(state) | goal

    def reward(self, before: State, action: Array, after: State) -> Any:
        if self.reward_ == "sparse":
            return self._arrived(after)
        speed = (_bearing(before)[1] - _bearing(after)[1]) / CONTROL_STEP
        own = {"arrival": self._arrived(after), "progress": speed}
        return own | self.body_rewards(action, after)

    def update(self, state: State, key: Array) -> State:
        new, old = self._new_waypoint(state, key), state.extras["waypoint"]
        return state.replace(extras={"waypoint": jnp.where(self._arrived(state), new, old)})

    def log_metrics(self, state: State) -> dict[str, Any]:
        return {"waypoints": self._arrived(state)}

    def draw_map(self, state: State) -> dict[str, Any]:
        return {"heading": _bearing(state)[0], "target": state.extras["waypoint"]}

    def _arrived(self, state: State) -> Array:
        return _bearing(state)[1] <= self.waypoint_radius

    def _new_waypoint(self, state: State, key: Array) -> Array:
        turn, share = jax.random.uniform(key, (2,))
        near, far = self.waypoint_distance[0], self.waypoint_distance[-1]
        return state.qpos[:2] + (near + share * (far - near)) * direction(2 * np.pi * turn)


def clipped_forces(state: State) -> Array:
    return jnp.clip(state.sensor_cfrc_ext, -1, 1)


def direction(angle: Array) -> Array:
    return jnp.array([jnp.cos(angle), jnp.sin(angle)])


def yaw(state: State) -> Array:
    ahead = state.body("torso").mat[:, 0]
    return jnp.arctan2(ahead[1], ahead[0])


def _bearing(state: State) -> tuple[Array, Array]:
    """Return the unit vector from the torso to the waypoint, and the distance."""
    offset = state.extras["waypoint"] - state.qpos[:2]
    distance = jnp.linalg.norm(offset)
    return offset / jnp.maximum(distance, 1e-6), distance


def check_range(key: str, span: tuple[float, ...], example: str) -> None:
    if len(span) not in (1, 2) or span[0] > span[-1]:
        raise UsageError(
            f"{key} must be one number, or a lower and an upper one such as {example}, "
            f"not {list(span)}."
        )
