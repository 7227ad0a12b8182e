"""`Task` and `State`. `import mcpjax` loads this, so it imports no numerical library."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from mcpjax.config.catalogue import add_task
from mcpjax.config.declared import declared_config
from mcpjax.errors import NoSuchAttribute

if TYPE_CHECKING:
    import mujoco
    from jax import Array
    from jax.typing import ArrayLike


@dataclasses.dataclass(frozen=True, kw_only=True)
class State:
    """One environment. The arrays have the names and shapes of `mjData`'s."""

    qpos: Array
    qvel: Array
    act: Array
    mocap_pos: Array
    mocap_quat: Array
    ctrl: Array = None  # type: ignore[assignment]
    """What drove the last step. At a start it is the first keyframe's, or zero."""
    sensors: dict[str, Array]
    """The model's named sensors. As in MuJoCo, they are one physics step behind the rest."""
    extras: dict[str, Any]
    """The task's own arrays, such as a goal. `start` says which there are."""

    def replace(self, **changes: Any) -> Self:
        for name in changes:
            getattr(self, name)
        return dataclasses.replace(self, **changes)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            known = ", ".join(field.name for field in dataclasses.fields(self))
            raise NoSuchAttribute(
                f"A State has no '{name}'. It has: {known}. For what else MuJoCo computes, add a "
                "sensor to the MJCF, and keep arrays of your own in extras."
            )


class Task:
    """A task on your own robot: `class Crawler(mcpjax.Task, name="crawler")`.

    Set `mjcf`, and define `observe` and `reward`. The methods are about one environment, and are
    traced by JAX. An action has an entry for each actuator, from -1 to 1 over its `ctrlrange`.
    An annotated attribute, such as `speed: float = 1.0`, becomes the setting `--task.speed`.
    """

    mjcf: ClassVar[str | os.PathLike[str]] = ""
    """The model's XML, or its path from the folder of the file that sets this."""
    episode_steps = 1000
    """The time limit, in control steps."""
    substeps = 5
    """Physics steps in a control step."""
    max_contacts = 64
    """The room that the warp engine keeps for each environment."""
    cell_size = 1.0
    """The side of the cells that coverage counts `position` in."""

    _folder: ClassVar[Path]

    def __init_subclass__(cls, name: str | None = None, **options: Any) -> None:
        """Without a name, a class is only a base for others."""
        super().__init_subclass__(**options)
        if "mjcf" in vars(cls):
            try:
                cls._folder = Path(inspect.getfile(cls)).resolve().parent
            except (OSError, TypeError):
                cls._folder = Path.cwd()
        if name is not None:
            add_task(name, declared_config(cls, name, Task))  # type: ignore[arg-type]

    @functools.cached_property
    def model(self) -> mujoco.MjModel:
        """The compiled model, for finding things by name. Changes to it have no effect."""
        from mcpjax.tasks.custom.model import compile_model

        return compile_model(self)

    def start(self, state: State, key: Array) -> State:
        """Begin an episode from the model's first keyframe, or without one from its rest pose."""
        import jax

        noise = jax.random.uniform(key, state.qvel.shape, minval=-0.05, maxval=0.05)
        return state.replace(qvel=state.qvel + noise)

    def observe(self, state: State) -> dict[str, ArrayLike]:
        """Named parts of the observation, in order. Primitives and instincts never see "goal"."""
        raise NotImplementedError

    def reward(self, before: State, action: Array, after: State) -> ArrayLike | dict[str, Any]:
        """A number, or named terms that are summed and logged."""
        raise NotImplementedError

    def terminated(self, state: State) -> ArrayLike:
        """Whether the episode ends here, before its time limit."""
        return False

    def cost(self, state: State) -> ArrayLike:
        """What the safety methods keep low, such as 1 in a hazard. They need this defined."""
        raise NotImplementedError

    def position(self, state: State) -> ArrayLike:
        """Two coordinates, for paths and coverage. Skills can differ in them as `xy`."""
        raise NotImplementedError

    def update(self, state: State, key: Array) -> State:
        """Change the state after a step has been judged and before it is observed."""
        return state

    @classmethod
    def _defines(cls, method: str) -> bool:
        return getattr(cls, method) is not getattr(Task, method)
