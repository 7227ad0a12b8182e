"""A user's methods, called so that a mistake in one is named while it is traced."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from mcpjax.errors import NoSuchAttribute, UsageError
from mcpjax.tasks.custom.definition import State, Task

ARRAYS = ("qpos", "qvel", "act", "mocap_pos", "mocap_quat")
_RESULT = "a result"
_NAMED = {
    "sensors": "Sensors come from the physics alone",
    "extras": "Only start and update can change extras, and state.ctrl has the last controls",
}
"""A state's dictionaries, and what to tell a method that writes to one in vain."""


class Calls:
    def __init__(self, task: Task) -> None:
        self._task, self.defines = task, task._defines
        self.misuses: dict[str, None] = {}
        """What the methods did that has no effect, as sentences in the order that it was seen."""
        for method in ("observe", "reward"):
            if not task._defines(method):
                raise UsageError(f"{type(task).__name__} must define the method {method}.")

    def start(self, state: State, key: PRNGKeyArray) -> State:
        return self._state("start", self._call("start", state, key), state)

    def update(self, state: State, key: PRNGKeyArray) -> State:
        after = self._state("update", self._call("update", state, key), state)
        was, now = _layout(state.extras), _layout(after.extras)
        for name in sorted(was.keys() | now.keys()):
            if was.get(name) != now.get(name):
                raise self._fault(
                    "update",
                    f"makes extras{name} {now.get(name, 'missing')}, and start makes it "
                    f"{was.get(name, 'missing')}. It must keep its type and shape",
                )
        return after

    def observe(self, state: State) -> dict[str, Float[Array, " _"]]:
        parts = self._call("observe", state)
        if not isinstance(parts, dict) or not all(isinstance(name, str) for name in parts):
            raise self._fault("observe", 'must give named arrays, such as {"joints": state.qpos}')
        flat = {name: self._array("observe", x, f"'{name}'").ravel() for name, x in parts.items()}
        if empty := [name for name, x in flat.items() if not x.size]:
            raise self._fault("observe", f"gives an empty '{empty[0]}'")
        if not flat.keys() - {"goal"}:
            raise self._fault("observe", "must give something besides a goal")
        return flat

    def reward(self, before: State, action: Array, after: State) -> dict[str, Float[Array, ""]]:
        """Under the name "" if it has no terms."""
        terms = self._call("reward", before, action, after)
        named = terms.items() if isinstance(terms, dict) else [("", terms)]
        if odd := [str(name) for name, _ in named if not str(name).isprintable()]:
            raise self._fault("reward", f"has a term called {odd[0]!r}, which cannot head a column")
        return {k: self._shaped("reward", x, (), f"'{k}'" if k else _RESULT) for k, x in named}

    def read(self, method: str, state: State, shape: tuple[int, ...] = ()) -> Float[Array, "..."]:
        return self._shaped(method, self._call(method, state), shape, _RESULT)

    def _call(self, method: str, *arguments: Any) -> Any:
        # A method may write to the dictionaries that it is given.
        copies = [_copy(x) if isinstance(x, State) else x for x in arguments]
        states = [(x, y) for x, y in zip(arguments, copies, strict=True) if isinstance(x, State)]
        attributes = dict(vars(self._task))
        try:
            result = getattr(self._task, method)(*copies)
        except NoSuchAttribute as error:
            raise self._fault(method, f"fails. {str(error).rstrip('.')}") from error
        except jax.errors.UnexpectedTracerError as error:
            problem = "uses an array that an earlier call stored. Keep it in state.extras"
            raise self._fault(method, problem) from error
        except KeyError as error:
            if not isinstance(name := next(iter(error.args), None), str):
                raise
            known = (", ".join(map(str, getattr(states[0][1], x))) or "none" for x in _NAMED)
            raise self._fault(
                method,
                "looks for {!r}, and does not find it. The model's named sensors are: {}. "
                "The state's extras are: {}".format(name, *known),
            ) from error
        except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
            raise self._fault(
                method,
                f"needs a value that is not known while JAX traces it ({type(error).__name__}). "
                "Use jax.numpy in place of numpy and math, and jnp.where, & and | in place of "
                "if, and and or",
            ) from error
        if method not in ("start", "update"):
            for given, copy in states:
                for name in _NAMED:
                    self._note_writes(method, name, getattr(given, name), getattr(copy, name))
        for name, x in vars(self._task).items():
            before = attributes.get(name, getattr(type(self._task), name, None))
            if isinstance(before, int | float) and isinstance(x, int | float) and x != before:
                self._note(method, f"sets self.{name}, which no later step sees. Use state.extras")
        return result

    def _note_writes(self, method: str, name: str, given: Any, written: Any) -> None:
        before, after = _leaves(given), _leaves(written)
        for path in sorted(before.keys() | after.keys()):
            if before.get(path) is not after.get(path):
                self._note(method, f"writes to {name}{path}, which is dropped. {_NAMED[name]}")

    def _note(self, method: str, problem: str) -> None:
        self.misuses[str(self._fault(method, problem))] = None

    def _state(self, method: str, state: Any, given: State) -> State:
        if not isinstance(state, State) or not isinstance(state.extras, dict):
            raise self._fault(method, "must give a State, such as state.replace(extras={...})")
        self._note_writes(method, "sensors", given.sensors, state.sensors)
        arrays = {
            k: self._shaped(method, getattr(state, k), getattr(given, k).shape, k)
            for k in (*ARRAYS, "ctrl")
            if k != "ctrl" or state.ctrl is not None
        }
        try:
            extras = jax.tree.map(lambda x: jnp.asarray(x, jnp.asarray(x).dtype), state.extras)
        except TypeError:
            raise self._fault(method, "must put only numbers and arrays in extras") from None
        return given.replace(**arrays, extras=extras)

    def _shaped(self, method: str, x: Any, shape: tuple[int, ...], what: str) -> Array:
        array = self._array(method, x, what)
        if array.shape != shape and not (array.shape == (1,) and shape == ()):
            needed = f"have shape {shape}" if shape else "be one number"
            raise self._fault(method, f"gives {what} of shape {array.shape}, which must {needed}")
        return array.reshape(shape)

    def _array(self, method: str, x: Any, what: str) -> Array:
        if x is not None:
            try:
                return jnp.asarray(x, jnp.float32)
            except (TypeError, ValueError):
                pass
        raise self._fault(method, f"gives {what} as {type(x).__name__}, and not as numbers")

    def _fault(self, method: str, problem: str) -> UsageError:
        return UsageError(f"{type(self._task).__name__}.{method} {problem}.")


def _copy(state: State) -> State:
    return state.replace(
        sensors=dict(state.sensors), extras=jax.tree.map(lambda x: x, state.extras)
    )


def _leaves(tree: Any) -> dict[str, Any]:
    return {jax.tree_util.keystr(path): x for path, x in jax.tree.leaves_with_path(tree)}


def _layout(extras: dict[str, Any]) -> dict[str, str]:
    return {path: f"{x.dtype}{list(x.shape)}" for path, x in _leaves(extras).items()}
