"""A user's `Task`, as the trainer steps it."""

import copy
import dataclasses
import pickle
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from mcpjax import digests
from mcpjax.config.catalogue import CustomConfig
from mcpjax.errors import UsageError
from mcpjax.physics.choice import make_engine, room_remedy
from mcpjax.physics.engine import Physics, physics_of
from mcpjax.physics.native import silenced
from mcpjax.spaces import Group, Spaces
from mcpjax.tasks.custom.blame import Blame
from mcpjax.tasks.custom.calls import ARRAYS, Calls
from mcpjax.tasks.custom.definition import State
from mcpjax.tasks.custom.model import compile_model, control_ranges, sensor_slices
from mcpjax.tasks.faults import is_calm, is_usable, usable
from mcpjax.tasks.task import Plane, TimeStep, View

POOL = 4096
"""A start's sensor readings take physics, so a model with sensors draws from so many starts."""


class CustomState(NamedTuple):
    """Checkpoints store these fields by name."""

    physics: Physics
    sensordata: Float[Array, " nsensordata"]
    extras: dict[str, Any]
    ctrl: Float[Array, " nu"]
    blame: Blame


class CustomTask:
    def __init__(self, config: CustomConfig, engine: str) -> None:
        self.definition, self._owner = config.definition, config.definition.__name__
        task = config.definition()
        vars(task).update(dataclasses.asdict(config))
        self.model = model = compile_model(task)
        self.ctrl_range = control_ranges(model, self._owner)
        vars(task).setdefault("model", copy.copy(model))
        self.calls, self._sensors = Calls(task), sensor_slices(model)
        self.episode_steps, self._has_cost = config.episode_steps, config.has_cost
        self.control_step = float(config.substeps * model.opt.timestep)
        if task._defines("position"):
            self.plane = Plane(("x", "y"), (task.cell_size, task.cell_size), feature="xy")
        self._engine = make_engine(engine, model, config.substeps, task.max_contacts)
        data = _first_data(model)
        physics, ctrl = jax.tree.map(jnp.asarray, physics_of(model, data)), jnp.float32(data.ctrl)
        self._rest = CustomState(physics, jnp.zeros(model.nsensordata), {}, ctrl, Blame.nobody())
        self._keys = jax.random.split(jax.random.PRNGKey(0), POOL)
        self.spaces = Spaces(self._trace(), (-1.0,) * model.nu, (1.0,) * model.nu)
        self.misuses = list(self.calls.misuses)
        """What the user's code does that has no effect, as sentences."""
        if pickle.dumps(task.model) != pickle.dumps(model):
            self.misuses.append(f"{self._owner} changes self.model, to no effect. Edit the MJCF.")
        self._readings = self._read_starts() if model.nsensor else None

    def reset(self, key: PRNGKeyArray) -> tuple[CustomState, Float[Array, " obs"]]:
        if self._readings is None:
            state = self._start(key)
        else:
            index = jax.random.randint(key, (), 0, POOL)
            state = self._start(self._keys[index])._replace(sensordata=self._readings[index])
        return self._observe(state)

    def step(
        self, state: CustomState, action: Float[Array, " action"], key: PRNGKeyArray
    ) -> tuple[CustomState, TimeStep]:
        low, high = self.ctrl_range.T
        ctrl = low + (high - low) * (action + 1) / 2
        physics, readings = self._engine.step(state.physics, ctrl)
        after = state._replace(physics=physics, sensordata=readings.sensordata, ctrl=ctrl)
        after, outcome = self._judge(state, action, after, key)
        physics_held = ~readings.diverged & is_calm(physics) & is_usable(action)
        counts = physics_held | (state.blame.culprit > 0)
        faults = {
            f"{self._owner}.{method}": counts & failed
            for method, failed in after.blame.by_method().items()
            if self.calls.defines(method)
        }
        diverged = readings.diverged | (after.blame.culprit > 0)
        return after, outcome._replace(
            diverged=diverged, overflowed=readings.overflowed, faults=faults
        )

    def locate(self, state: CustomState) -> Float[Array, " 2"]:
        return usable(self.calls.read("position", self.shown(state), (2,)))

    def view(self, state: CustomState) -> View:
        return View(state.physics, self.locate(state) if hasattr(self, "plane") else jnp.zeros(2))

    def shown(self, state: CustomState) -> State:
        """As the user's methods see it."""
        return State(
            **{name: getattr(state.physics, name) for name in ARRAYS},
            ctrl=state.ctrl,
            sensors={name: state.sensordata[where] for name, where in self._sensors.items()},
            extras=state.extras,
        )

    def digests(self) -> dict[str, str]:
        """Of what each of the user's methods computes, and each term of the reward."""
        calls, defined = self.calls, self.calls.defines

        def changes(method: str, given: State, key: PRNGKeyArray) -> Any:
            after = vars(getattr(calls, method)(given, key))
            return {k: x for k, x in after.items() if x is not getattr(given, k)}

        def results(key: PRNGKeyArray, action: Array, *fields: dict[str, Any]) -> Any:
            """In the order of a step."""
            before, after = (State(**each) for each in fields)
            found = {"start": changes("start", before.replace(extras={}), key)}
            for name, term in calls.reward(before, action, after).items():
                found[f"reward '{name}'" if name != "" else "reward"] = term
            found |= {x: calls.read(x, after) for x in filter(defined, ("cost", "terminated"))}
            found |= {"update": changes("update", after, key), "observe": calls.observe(after)}
            if defined("position"):
                found["position"] = calls.read("position", after, (2,)), np.array(self.plane.cell)
            return {k: x for k, x in found.items() if k not in ("start", "update") or defined(k)}

        key = self._keys[0]
        shown = jax.eval_shape(lambda key: vars(self.shown(self._start(key))), key)
        return digests.of_results(results, key, jnp.zeros(self.spaces.action_size), shown, shown)

    def _start(self, key: PRNGKeyArray) -> CustomState:
        return self._changed_by("start", self._rest, key)

    def _changed_by(self, method: str, state: CustomState, key: PRNGKeyArray) -> CustomState:
        changed = getattr(self.calls, method)(self.shown(state), key)
        arrays, blame = {name: getattr(changed, name) for name in ARRAYS}, state.blame
        if self.calls.defines(method):
            blame = blame.unless(is_usable(changed.ctrl, *arrays.values()), method)
            blame = blame.after_writing(changed.extras, method)
        physics = state.physics._replace(**arrays)
        return state._replace(
            physics=physics, extras=changed.extras, ctrl=changed.ctrl, blame=blame
        )

    def _judge(
        self, before: CustomState, action: Array, after: CustomState, key: PRNGKeyArray
    ) -> tuple[CustomState, TimeStep]:
        shown = self.shown(after)
        terms = self.calls.reward(self.shown(before), action, shown)
        reward = sum(terms.values(), jnp.float32(0))
        blame = after.blame.unless(is_usable(reward, *terms.values()), "reward")
        metrics = {f"reward_{name}": term for name, term in terms.items() if name != ""}
        if self._has_cost:
            metrics["cost"] = self.calls.read("cost", shown)
            blame = blame.unless(is_usable(metrics["cost"]), "cost")
        ends = self.calls.read("terminated", shown)
        after = after._replace(blame=blame.unless(~jnp.isnan(ends), "terminated"))
        after, obs = self._observe(self._changed_by("update", after, key))
        return after, TimeStep(obs, reward, ends != 0, metrics)

    def _observe(self, state: CustomState) -> tuple[CustomState, Float[Array, " obs"]]:
        shown = self.shown(state)
        obs = jnp.concatenate(list(self.calls.observe(shown).values()))
        blame = state.blame.unless(is_usable(obs), "observe")
        if hasattr(self, "plane"):
            blame = blame.unless(is_usable(self.calls.read("position", shown, (2,))), "position")
        return state._replace(blame=blame), obs

    def _trace(self) -> tuple[Group, ...]:
        """The observation's groups. Every method is traced, so that it fails now if it will."""
        groups: list[Group] = []

        def call_all(key: PRNGKeyArray, action: Array) -> None:
            # A start may be constant, and a later state never is.
            state = jax.lax.optimization_barrier(self._start(key))
            self._judge(state, action, state, key)
            parts = self.calls.observe(self.shown(state))
            groups.extend(Group(name, len(x), goal=name == "goal") for name, x in parts.items())

        jax.eval_shape(call_all, self._keys[0], jnp.zeros(self.model.nu))
        return tuple(groups)

    def _read_starts(self) -> Float[Array, "starts nsensordata"]:
        starts = jax.device_get(jax.jit(jax.vmap(self._start))(self._keys))
        data, readings = _first_data(self.model), np.zeros((POOL, self.model.nsensordata))
        with silenced():
            for index in np.flatnonzero(starts.blame.culprit == 0):
                for name in ARRAYS:
                    setattr(data, name, getattr(starts.physics, name)[index])
                data.ctrl = starts.ctrl[index]
                try:
                    mujoco.mj_forward(self.model, data)
                except mujoco.FatalError as error:
                    reason = str(error).strip().partition("\n")[0]
                    remedy = f" {room_remedy('native')}" if "memory" in reason else ""
                    raise UsageError(
                        f"MuJoCo fails on a start of {self._owner}: {reason}.{remedy}"
                    ) from None
                readings[index] = data.sensordata
        return jnp.asarray(readings, jnp.float32)


def _first_data(model: mujoco.MjModel) -> mujoco.MjData:
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, 0 if model.nkey else -1)
    return data
