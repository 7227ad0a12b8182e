"""`Task`. `import mcpjax` loads this, so it imports no numerical library."""

from __future__ import annotations

import functools
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from mcpjax.config.catalogue import add_task, offer_task
from mcpjax.config.declared import declared_config
from mcpjax.errors import UsageError

if TYPE_CHECKING:
    import mujoco
    from jax import Array
    from jax.typing import ArrayLike
    from numpy.random import Generator

    from mcpjax.tasks.custom.state import State


class _Computed:
    """A property that a user's own attribute of the same name replaces."""

    def __init__(self, function: Callable[[Any], float]) -> None:
        self._function, self.__doc__ = function, function.__doc__

    def __get__(self, task: Any, owner: type) -> float:
        return self if task is None else self._function(task)  # type: ignore[return-value]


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
    actuate_each_substep = False
    """Call `actuate` before every physics step, as a motor model needs, and not once."""
    scoring_settings: ClassVar[dict[str, Any]] = {}
    """Settings that have other values when a policy is scored, such as `{"noise": 0.0}`."""

    _folder: ClassVar[Path]
    _known_as: ClassVar[str]

    def __init_subclass__(cls, name: str | None = None, **options: Any) -> None:
        """A class without a name is not listed, and goes by its own."""
        super().__init_subclass__(**options)
        if "mjcf" in vars(cls):
            try:
                cls._folder = Path(inspect.getfile(cls)).resolve().parent
            except (OSError, TypeError):
                cls._folder = Path.cwd()
        cls._known_as = cls.__name__ if name is None else name
        declare = functools.partial(declared_config, cls, cls._known_as, Task)
        if name is None:
            offer_task(cls._known_as, declare)
        else:
            add_task(name, declare())

    @functools.cached_property
    def model(self) -> mujoco.MjModel:
        """The compiled model, for finding things by name. Changes to it have no effect."""
        from mcpjax.tasks.custom.model import compile_model

        return compile_model(self)

    @_Computed
    def dt(self) -> float:
        """The seconds in a control step."""
        return float(self.substeps * self.model.opt.timestep)

    def start(self, state: State, key: Array) -> State:
        """Begin an episode from the model's first keyframe, or without one from its rest pose."""
        import jax

        noise = jax.random.uniform(key, state.qvel.shape, minval=-0.05, maxval=0.05)
        return state.replace(qvel=state.qvel + noise)

    def observe(self, state: State) -> dict[str, ArrayLike]:
        """Named parts of the observation, in order.

        Primitives and instincts never see "goal", and only critics see "privileged".
        """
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

    def actuate(self, state: State, action: Array) -> ArrayLike:
        """The `ctrl` for an action. Here `state.action` is still the one before."""
        raise NotImplementedError

    def noise_scales(self, state: State) -> dict[str, ArrayLike]:
        """For parts of the observation, how far uniform noise may move each entry either way."""
        return {}

    def randomize_model(self, model: mujoco.MjModel, random: Generator) -> None:
        """Change a copy of the model in place, with NumPy. Each episode takes one such copy."""

    def log_metrics(self, state: State) -> dict[str, ArrayLike]:
        """Named numbers that are no part of the reward. They are logged and scored as means."""
        return {}

    def draw_markers(self, state: State) -> list[dict[str, Any]]:
        """Shapes for videos, such as `[{"type": "arrow", "fromto": [start, end]}]`.

        A sphere or a box has a `pos`, and an arrow, a capsule or a cylinder a `fromto`. Each may
        have a `size` and an `rgba`, as a geom has.
        """
        return []

    def rank_scores(self, scores: dict[str, float]) -> float:
        """The best policy of a run is the one whose evaluation this is highest for."""
        return scores["return_mean"]

    @classmethod
    def _defines(cls, method: str) -> bool:
        """A task from before there was such a method may have a setting of its name."""
        own = getattr(cls, method)
        return callable(own) and own is not getattr(Task, method)


def task_name(task: object) -> Any:
    """For a class, the name that now stands for it. Anything else is left to the settings."""
    if isinstance(task, Task):
        raise UsageError(f"Give the class {type(task).__name__} itself, without the ().")
    if not isinstance(task, type):
        return task
    if task is Task or not issubclass(task, Task):
        raise UsageError(f"A task is a name or a subclass of mcpjax.Task, not {task.__name__}.")
    add_task(task._known_as, declared_config(task, task._known_as, Task))
    return task._known_as
