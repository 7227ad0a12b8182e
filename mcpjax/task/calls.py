"""A task's methods, called so that a mistake in one is named while it is traced."""

import contextlib
import inspect
import json
import pickle
import random
import re
from collections.abc import Collection, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from mcpjax.errors import NoSuchAttribute, UsageError
from mcpjax.spaces import PRIVILEGED
from mcpjax.task.definition import Task
from mcpjax.task.derived import ARRAYS
from mcpjax.task.markers import as_rows
from mcpjax.task.state import State
from mcpjax.task.tunables import with_settings

_COLUMNS = re.compile(
    r"(reward|eval|episode|skill|unguarded|penalty)(_.*)?|.*_(loss|turn)|(total_|cumulative_)?cost"
    r"|step|steps_per_second|wall_time|episodes|diverged|overflowed|return|return_std|length|kl"
    r"|entropy(_bonus)?|clip_fraction|learning_rate|temperature|takeover|terminated_rate|unconverged"
)
"""The names in metrics.csv and in an evaluation that a user's metric cannot have."""
_RESULT = "a value"
_MAP = {"heading": (2,), "target": (2,), "hazards": None}
_GAIT = {"command": (3,), "velocity": (3,), "footfalls": None, "torque": None}
_NEEDS = {
    "count_shared": "update_shared",
    "update_shared": "initial_shared",
    "mirror_observation": "mirror_action",
    "mirror_action": "mirror_state",
    "mirror_state": "mirror_observation",
}
"""A method has no effect without the one that it names."""
_CHANGING = ("start", "update", "simulate", "set_goal", "mirror_state")
_NAMED = {
    "sensors": "Sensors come from the physics alone",
    "extras": "Only start and update can change extras, and state.action has the last action",
    "persistent": "Only start and update can change state.persistent",
}
"""A state's dictionaries, and what to tell a method that writes to one in vain."""


class Calls:
    def __init__(self, task: Task) -> None:
        self.task, self.defines = task, task._defines
        self.pushes = False
        """Whether a method has set `xfrc_applied`."""
        self._strict = False
        for method in ("observe", "reward"):
            if not task._defines(method):
                raise UsageError(f"{type(task).__name__} must define the method {method}.")
        for method, usual in vars(Task).items():
            if inspect.isfunction(usual) and not callable(getattr(task, method)):
                raise self._fault(method, "hides a method of mcpjax.Task. Rename the attribute")
        for method, needed in _NEEDS.items():
            if task._defines(method) and not task._defines(needed):
                raise self._fault(method, f"has no effect without a method called {needed}")
        if task.has_cost and not task._defines("cost"):
            raise self._fault("has_cost", "needs a method called cost")
        if task.has_mirror and not task._defines("mirror_observation"):
            raise self._fault("has_mirror", "needs a method called mirror_observation")
        if task._defines("simulate") and task._defines("actuate"):
            raise self._fault("actuate", "has no effect, since simulate replaces the physics")
        if task.actuate_each_substep and not task._defines("actuate"):
            problem = "has no effect without a method called actuate. Define one, or remove it"
            raise self._fault("actuate_each_substep", problem)

    @contextlib.contextmanager
    def without_side_effects(self) -> Iterator[None]:
        """Refuse a method that changes a number on the task, or draws from a random generator."""
        self._strict = True
        try:
            yield
        finally:
            self._strict = False

    def start(self, state: State, key: PRNGKeyArray) -> State:
        after = self._state("start", self._call("start", state, key), state)
        if state.persistent:
            self._check_layout("start", "persistent", state, after, "the first start")
        return after

    def change(self, method: str, state: State, *argument: Array) -> State:
        """Call a method that returns a state of the same layout, such as `update`."""
        return self._same_layout(method, self._call(method, state, *argument), state)

    def actuate(self, state: State, action: Array) -> State:
        result = self._call("actuate", state, action)
        if isinstance(result, State):
            return self._same_layout("actuate", result, state)
        return state.replace(ctrl=self._shaped("actuate", result, state.ctrl.shape, "ctrl"))

    def counts(self, state: State) -> dict[str, Array]:
        named = self._named("count_shared", state)
        return {name: self._array("count_shared", x, f"'{name}'") for name, x in named.items()}

    def next_shared(self, shared: dict[str, Array], counts: dict[str, Array]) -> dict[str, Array]:
        after = self.arrays("update_shared", dict(shared), counts)
        if _layout(after) != _layout(shared):
            problem = f"returns {_layout(after)}, but initial_shared returns {_layout(shared)}"
            raise self._fault("update_shared", f"{problem}. Names, types and shapes must match")
        return after

    def data(self, seed: int) -> dict[str, Array]:
        before = _global_generators()
        data = self.arrays("load_data", np.random.default_rng(seed))
        if before != _global_generators():
            raise self._fault(
                "load_data",
                "draws from NumPy's or Python's global random numbers, so runs could not be "
                "reproduced. Use the generator that load_data receives",
            )
        return data

    def arrays(self, method: str, *arguments: Any) -> dict[str, Array]:
        """Call a method that returns named arrays of any type."""
        named = self._named(method, *arguments)
        try:
            return {name: jnp.asarray(x, jnp.asarray(x).dtype) for name, x in named.items()}
        except (TypeError, ValueError):
            raise self._fault(method, "must return only numbers and arrays") from None

    def map(self, state: State) -> dict[str, Array]:
        shown = {
            k: self._array("draw_map", x, k) for k, x in self._named("draw_map", state).items()
        }
        for name, x in shown.items():
            if name not in _MAP:
                problem = f"returns the unknown key '{name}'. Choose from: {', '.join(_MAP)}"
                raise self._fault("draw_map", problem)
            self._shaped("draw_map", x, _MAP[name] or (*(*x.shape, 1, 1)[:2], 2), name)
        return shown

    def gait(self, state: State) -> dict[str, Array] | None:
        shown = self._named("draw_gait", state)
        for name in shown.keys() - _GAIT.keys():
            problem = f"returns the unknown key '{name}'. Choose from: {', '.join(_GAIT)}"
            raise self._fault("draw_gait", problem)
        flat = {k: self._array("draw_gait", x, k).ravel() for k, x in shown.items()}
        return {
            k: self._shaped("draw_gait", x, _GAIT[k] or x.shape, k) for k, x in flat.items()
        } or None

    def mirror_observation(self, obs: dict[str, Array]) -> dict[str, Array]:
        method = "mirror_observation"
        changed = self._named(method, dict(obs))
        for name in changed.keys() - obs.keys():
            raise self._fault(
                method, f"returns '{name}', but observe returns only {', '.join(obs)}"
            )
        flat = {k: self._array(method, x, f"'{k}'").ravel() for k, x in changed.items()}
        return obs | {k: self._shaped(method, x, obs[k].shape, f"'{k}'") for k, x in flat.items()}

    def mirror_action(self, action: Array) -> Array:
        image = self._call("mirror_action", action)
        return self._shaped("mirror_action", image, action.shape, _RESULT)

    def export_metadata(self) -> dict[str, Any]:
        try:
            return dict(json.loads(json.dumps(self._named("export_metadata"), default=_listed)))
        except TypeError as error:
            raise self._fault(
                "export_metadata", f"must return data that JSON can store: {error}"
            ) from None

    def observe(self, state: State) -> dict[str, Float[Array, " _"]]:
        parts = self._call("observe", state)
        if not isinstance(parts, dict) or not all(isinstance(name, str) for name in parts):
            raise self._fault(
                "observe", 'must return a dict of arrays, such as {"joints": state.qpos}'
            )
        flat = {name: self._array("observe", x, f"'{name}'").ravel() for name, x in parts.items()}
        if empty := [name for name, x in flat.items() if not x.size]:
            raise self._fault("observe", f"returns an empty array for '{empty[0]}'. Remove it")
        for attribute in ("goal_groups", "unnormalized_groups"):
            names = getattr(self.task, attribute)
            if isinstance(names, str) or not isinstance(names, Collection):
                example = names if isinstance(names, str) else "goal"
                raise self._fault(attribute, f"must be a list of names, such as [{example!r}]")
            if PRIVILEGED in names:
                raise self._fault(attribute, f"cannot list '{PRIVILEGED}', which only critics see")
            for name in set(names) - flat.keys() if names is not Task.goal_groups else ():
                problem = f"lists '{name}', but observe returns only {', '.join(flat)}"
                raise self._fault(attribute, problem)
        if not flat.keys() - {*self.task.goal_groups, PRIVILEGED}:
            raise self._fault(
                "observe", "must return at least one group that is not a goal or 'privileged'"
            )
        return flat

    def noise_scales(self, state: State, parts: dict[str, Array]) -> dict[str, Array]:
        scales, seen = self._named("noise_scales", state), [x for x in parts if x != PRIVILEGED]
        for name in scales.keys() - set(seen):
            raise self._fault(
                "noise_scales", f"returns '{name}', but the policy observes only {', '.join(seen)}"
            )

        def entries(name: str) -> Array:
            scale = self._array("noise_scales", scales.get(name, 0), f"'{name}'").ravel()
            if len(scale) not in (1, size := len(parts[name])):
                raise self._fault(
                    "noise_scales",
                    f"returns {len(scale)} scales for '{name}', which has size {size}. Return "
                    "a single scale, or one for each entry",
                )
            return jnp.broadcast_to(scale, size)

        return {name: entries(name) for name in seen}

    def metrics(self, state: State) -> dict[str, Float[Array, ""]]:
        metrics = self._named("log_metrics", state) if self.defines("log_metrics") else {}
        for name in metrics:
            if not name.isidentifier() or _COLUMNS.fullmatch(name):
                problem = "is reserved" if name.isidentifier() else "is not a Python identifier"
                raise self._fault(
                    "log_metrics", f"returns the metric {name!r}, whose name {problem}. Rename it"
                )
        return {k: self._shaped("log_metrics", x, (), f"'{k}'") for k, x in metrics.items()}

    def markers(self, state: State) -> Float[Array, "markers 14"] | None:
        if not self.defines("draw_markers"):
            return None
        markers = self._call("draw_markers", state)
        try:
            return as_rows(markers)
        except ValueError as error:
            raise self._fault("draw_markers", str(error)) from None

    def reward(self, before: State, action: Array, after: State) -> dict[str, Float[Array, ""]]:
        """Return the reward's terms. A reward without terms has an empty name."""
        terms = self._call("reward", before, action, after)
        named = terms.items() if isinstance(terms, dict) else [("", terms)]
        if odd := [str(name) for name, _ in named if not str(name).isprintable()]:
            problem = f"returns the term {odd[0]!r}, whose name is not printable. Rename it"
            raise self._fault("reward", problem)
        return {k: self._shaped("reward", x, (), f"'{k}'" if k else _RESULT) for k, x in named}

    def read(self, method: str, state: State, shape: tuple[int, ...] = ()) -> Float[Array, "..."]:
        return self._shaped(method, self._call(method, state), shape, _RESULT)

    def _same_layout(self, method: str, result: Any, state: State) -> State:
        after = self._state(method, result, state)
        for field in ("extras", "persistent"):
            self._check_layout(method, field, state, after, "start")
        return after

    def _named(self, method: str, *arguments: Any) -> dict[str, Any]:
        named = self._call(method, *arguments)
        if not isinstance(named, dict) or not all(isinstance(name, str) for name in named):
            raise self._fault(
                method, 'must return a dict of numbers or arrays, such as {"speed": 0.1}'
            )
        return named

    def _check_layout(
        self, method: str, field: str, before: State, after: State, maker: str
    ) -> None:
        was, now = _layout(getattr(before, field)), _layout(getattr(after, field))
        for name in sorted(was.keys() | now.keys()):
            if (old := was.get(name)) != (new := now.get(name)):
                own = f"returns {field}{name} as {new}" if new else f"omits {field}{name}"
                theirs = f"returns it as {old}" if old else "does not create it"
                raise self._fault(
                    method,
                    f"{own}, but {maker} {theirs}. Create each entry in {maker}, and keep its "
                    "type and shape from then on",
                )

    def _call(self, method: str, *arguments: Any) -> Any:
        # A method may write to the dictionaries that it is given.
        copies = [_copy(x) if isinstance(x, State) else x for x in arguments]
        states = [(x, y) for x, y in zip(arguments, copies, strict=True) if isinstance(x, State)]
        attributes = dict(vars(self.task))
        generators = self._generator_states(method) if self._strict else []
        try:
            task = with_settings(self.task, states[0][0]._derived.settings if states else {})
            result = getattr(task, method)(*copies)
        except NoSuchAttribute as error:
            raise self._fault(method, f"failed. {str(error).rstrip('.')}") from error
        except jax.errors.UnexpectedTracerError as error:
            problem = "uses an array that an earlier call stored. Keep it in state.extras"
            raise self._fault(method, problem) from error
        except KeyError as error:
            if not isinstance(name := next(iter(error.args), None), str):
                raise
            if method == "update_shared":
                known = (", ".join(x) or "none" for x in arguments)
                problem = (
                    "reads the unknown key {!r}. The shared arrays are: {}. The counts are: {}"
                )
                raise self._fault(method, problem.format(name, *known)) from error
            if method == "mirror_observation":
                problem = f"reads {name!r}, but observe returns only {', '.join(arguments[0])}"
                raise self._fault(method, problem) from error
            if not states:
                raise
            places = (*_NAMED, "data", "shared")
            known = (", ".join(map(str, getattr(states[0][1], x))) or "none" for x in places)
            raise self._fault(
                method,
                "reads the unknown key {!r}. The model's named sensors are: {}. The "
                "state's extras are: {}. state.persistent, which is empty at the first start, "
                "has: {}. state.data has: {}. state.shared has: {}".format(name, *known),
            ) from error
        except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
            raise self._fault(
                method,
                f"needs a value that is not known while JAX traces it ({type(error).__name__}). "
                "Use jax.numpy in place of numpy and math, and jnp.where, & and | in place of "
                "`if`, `and` and `or`",
            ) from error
        if method not in _CHANGING and not isinstance(result, State):
            for given, copy in states:
                for name in _NAMED:
                    self._check_writes(method, name, getattr(given, name), getattr(copy, name))
        if self._strict:
            self._check_side_effects(method, attributes, generators)
        return result

    def _check_side_effects(
        self, method: str, attributes: dict[str, Any], generators: list[bytes]
    ) -> None:
        if generators != self._generator_states(method):
            raise self._fault(
                method,
                "draws from NumPy's or Python's random numbers. JAX runs it only once, so every "
                "episode would get the same numbers. Use jax.random with the key of start or "
                "update",
            )
        for name, x in vars(self.task).items():
            before = attributes.get(name, getattr(type(self.task), name, None))
            if (
                isinstance(before, int | float)
                and isinstance(x, int | float)
                and abs(x - before) > 0
            ):
                problem = f"sets self.{name}, but later steps will not see it. Use state.extras"
                raise self._fault(method, problem)

    def _generator_states(self, method: str) -> list[bytes]:
        """Return the states of the global generators, and of those on the task or beside it."""
        scopes = [*map(vars, (self.task, *type(self.task).__mro__))]
        scopes.append(getattr(getattr(self.task, method), "__globals__", {}))
        kinds = np.random.Generator, np.random.RandomState, random.Random
        own = [x for scope in scopes for x in scope.values() if type(x) in kinds]
        return [_global_generators(), *map(pickle.dumps, own)]

    def _check_writes(self, method: str, name: str, given: Any, written: Any) -> None:
        before, after = _leaves(given), _leaves(written)
        for path in sorted(before.keys() | after.keys()):
            if before.get(path) is not after.get(path):
                problem = f"writes to {name}{path}, but the change is discarded. {_NAMED[name]}"
                raise self._fault(method, problem)

    def _state(self, method: str, state: Any, given: State) -> State:
        if not isinstance(state, State) or not isinstance(state.extras, dict):
            raise self._fault(method, "must return a State, such as state.replace(extras={...})")
        self._check_writes(method, "sensors", given.sensors, state.sensors)
        self.pushes |= state.xfrc_applied is not given.xfrc_applied
        arrays: dict[str, Any] = {
            k: self._shaped(method, getattr(state, k), getattr(given, k).shape, k)
            for k in (*ARRAYS, "ctrl", "action", "xfrc_applied")
            if getattr(state, k) is not getattr(given, k)
        }
        for name in ("extras", "persistent"):
            try:
                own = dict(getattr(state, name))
                arrays[name] = jax.tree.map(lambda x: jnp.asarray(x, jnp.asarray(x).dtype), own)
            except TypeError:
                raise self._fault(method, f"must put only numbers and arrays in {name}") from None
        return given.replace(**arrays)

    def _shaped(self, method: str, x: Any, shape: tuple[int, ...], what: str) -> Array:
        array = self._array(method, x, what)
        if array.shape != shape and not (array.shape == (1,) and shape == ()):
            needed = f"have shape {shape}" if shape else "be a single number"
            raise self._fault(
                method, f"returns {what} with shape {array.shape}, but it must {needed}"
            )
        return array.reshape(shape)

    def _array(self, method: str, x: Any, what: str) -> Array:
        if x is not None:
            try:
                return jnp.asarray(x, jnp.float32)
            except (TypeError, ValueError):
                pass
        raise self._fault(method, f"returns {what} as {type(x).__name__}, but it must be numeric")

    def _fault(self, method: str, problem: str) -> UsageError:
        return UsageError(f"{type(self.task).__name__}.{method} {problem}.")


def _listed(array: Any) -> Any:
    found = np.asarray(array)
    return (found if found.dtype.kind in "iu" else found.astype(float)).tolist()


def _global_generators() -> bytes:
    return pickle.dumps((np.random.get_state(), random.getstate()))


def _copy(state: State) -> State:
    extras, persistent = jax.tree.map(lambda x: x, (state.extras, state.persistent))
    return state.replace(sensors=dict(state.sensors), extras=extras, persistent=persistent)


def _leaves(tree: Any) -> dict[str, Any]:
    return {jax.tree_util.keystr(path): x for path, x in jax.tree.leaves_with_path(tree)}


def _layout(extras: dict[str, Any]) -> dict[str, str]:
    return {path: f"{x.dtype}{list(x.shape)}" for path, x in _leaves(extras).items()}
