"""A user's `Task`, as the trainer steps it."""

import copy
import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from mcpjax.config.catalogue import CustomConfig
from mcpjax.physics.choice import make_engine
from mcpjax.physics.engine import Physics, initial_physics
from mcpjax.spaces import Group, Spaces
from mcpjax.tasks.custom.calls import ARRAYS, Calls
from mcpjax.tasks.custom.definition import State
from mcpjax.tasks.custom.model import compile_model
from mcpjax.tasks.task import Plane, TimeStep, View

POOL = 4096
"""A start's sensor readings take physics, so a model with sensors draws from so many starts."""


class CustomState(NamedTuple):
    physics: Physics
    sensordata: Float[Array, " nsensordata"]
    extras: dict[str, Any]


class CustomTask:
    def __init__(self, config: CustomConfig, engine: str) -> None:
        task = config.definition()
        vars(task).update(dataclasses.asdict(config))
        self.model = model = compile_model(task)
        task.model, self.calls = copy.copy(model), Calls(task)
        self.episode_steps, self._has_cost = config.episode_steps, config.has_cost
        self.control_step = float(config.substeps * model.opt.timestep)
        if task._defines("position"):
            self.plane = Plane(("x", "y"), (task.cell_size, task.cell_size), feature="xy")
        self._engine = make_engine(engine, model, config.substeps, task.max_contacts)
        self._rest = CustomState(_first_pose(model), jnp.zeros(model.nsensordata), {})
        self._keys = jax.random.split(jax.random.PRNGKey(0), POOL)
        self.spaces = Spaces(self._trace(), (-1.0,) * model.nu, (1.0,) * model.nu)
        self._readings = self._read_starts() if model.nsensor else None

    def reset(self, key: PRNGKeyArray) -> tuple[CustomState, Float[Array, " obs"]]:
        if self._readings is None:
            state = self._start(key)
        else:
            index = jax.random.randint(key, (), 0, POOL)
            state = self._start(self._keys[index])._replace(sensordata=self._readings[index])
        return state, self._observe(state)

    def step(
        self, state: CustomState, action: Float[Array, " action"], key: PRNGKeyArray
    ) -> tuple[CustomState, TimeStep]:
        low, high = self.model.actuator_ctrlrange.T
        physics, readings = self._engine.step(state.physics, low + (high - low) * (action + 1) / 2)
        following, outcome = self._judge(
            state, action, CustomState(physics, readings.sensordata, state.extras), key
        )
        return following, outcome._replace(
            diverged=readings.diverged, overflowed=readings.overflowed
        )

    def locate(self, state: CustomState) -> Float[Array, " 2"]:
        return self.calls.read("position", self.shown(state), (2,))

    def view(self, state: CustomState) -> View:
        return View(state.physics, self.locate(state) if hasattr(self, "plane") else jnp.zeros(2))

    def shown(self, state: CustomState) -> State:
        """As the user's methods see it."""
        sensors = (self.model.sensor(index) for index in range(self.model.nsensor))
        return State(
            **{name: getattr(state.physics, name) for name in ARRAYS},
            sensors={s.name: state.sensordata[s.adr[0] :][: s.dim[0]] for s in sensors if s.name},
            extras=state.extras,
        )

    def _start(self, key: PRNGKeyArray) -> CustomState:
        return _taken(self._rest, self.calls.start(self.shown(self._rest), key))

    def _judge(
        self, before: CustomState, action: Array, after: CustomState, key: PRNGKeyArray
    ) -> tuple[CustomState, TimeStep]:
        shown = self.shown(after)
        terms = self.calls.reward(self.shown(before), action, shown)
        metrics = {f"reward_{name}": term for name, term in terms.items() if name}
        if self._has_cost:
            metrics["cost"] = self.calls.read("cost", shown)
        terminated = self.calls.read("terminated", shown) != 0
        after = _taken(after, self.calls.update(shown, key))
        reward = sum(terms.values(), jnp.float32(0))
        return after, TimeStep(self._observe(after), reward, terminated, metrics)

    def _observe(self, state: CustomState) -> Float[Array, " obs"]:
        return jnp.concatenate(list(self.calls.observe(self.shown(state)).values()))

    def _trace(self) -> tuple[Group, ...]:
        """The observation's groups. Every method is traced, so that it fails now if it will."""
        groups: list[Group] = []

        def call_all(key: PRNGKeyArray, action: Array) -> None:
            # A start may be constant, and a later state never is.
            state = jax.lax.optimization_barrier(self._start(key))
            self._judge(state, action, state, key)
            self.view(state)
            parts = self.calls.observe(self.shown(state))
            groups.extend(Group(name, len(x), goal=name == "goal") for name, x in parts.items())

        jax.eval_shape(call_all, self._keys[0], jnp.zeros(self.model.nu))
        return tuple(groups)

    def _read_starts(self) -> Float[Array, "starts nsensordata"]:
        starts = jax.device_get(jax.jit(jax.vmap(self._start))(self._keys).physics)
        data, readings = mujoco.MjData(self.model), np.zeros((POOL, self.model.nsensordata))
        for index in range(POOL):
            for name in ARRAYS:
                setattr(data, name, getattr(starts, name)[index])
            mujoco.mj_forward(self.model, data)
            readings[index] = data.sensordata
        return jnp.asarray(readings, jnp.float32)


def _taken(state: CustomState, changed: State) -> CustomState:
    physics = state.physics._replace(**{name: getattr(changed, name) for name in ARRAYS})
    return CustomState(physics, state.sensordata, changed.extras)


def _first_pose(model: mujoco.MjModel) -> Physics:
    rest, data = initial_physics(model), mujoco.MjData(model)
    if model.nkey:
        mujoco.mj_resetDataKeyframe(model, data, 0)
    return rest._replace(**{name: jnp.float32(getattr(data, name)) for name in ARRAYS})
