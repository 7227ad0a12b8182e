"""`Task`. `import mcpjax` loads this, so it imports no numerical library."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from mcpjax.config.catalogue import add_task, offer_task
from mcpjax.config.declared import declared_config
from mcpjax.errors import UsageError
from mcpjax.extensions import is_shipped
from mcpjax.task.state import State

if TYPE_CHECKING:
    import mujoco
    from jax import Array
    from jax.typing import ArrayLike
    from numpy.random import Generator


class Task:
    """A task on your own robot: `class Crawler(mcpjax.Task, name="crawler")`.

    Set `mjcf`, and define `observe` and `reward`. The methods are about one environment, and are
    traced by JAX. By default an action has an entry for each actuator, from -1 to 1 over its
    `ctrlrange`. An annotated attribute, such as `speed: float = 1.0`, becomes the setting
    `--task.speed`.
    """

    mjcf: Any = ""
    """The model: XML text, a `mujoco.MjSpec`, or the path of an MJCF or a URDF file from the folder
    of the file that sets this. It may also be a method that returns one of those."""
    episode_steps = 1000
    """The time limit of an episode, in control steps."""
    training_episode_steps = 0
    """A shorter time limit for training. Evaluations keep episode_steps. 0 for the same."""
    stagger_episodes = False
    """Cut each environment's first episode short at random, so that every rollout has early and
    late steps. Set it if most episodes reach the time limit. A task with a cost always does."""
    substeps = 5
    """Physics steps in a control step."""
    solver_iterations = 0
    """In training, the most Newton iterations of a constraint solve. 0 solves to convergence."""
    line_search_iterations = 0
    """In training, the most iterations of the solver's line search. 0 leaves the model's."""
    max_contacts = 64
    """The room that the warp engine keeps for each environment."""
    action_size: Any = None
    """The entries of an action. By default there is one for each actuator."""
    action_low: Any = -1.0
    """The lower bound of an action: one number, or one for each entry."""
    action_high: Any = 1.0
    """The upper bound. Without `actuate`, the bounds span each actuator's `ctrlrange`."""
    actuate_each_substep = False
    """Call `actuate` before every physics step, as a motor model needs, and not once."""
    goal_groups: Sequence[str] = ("goal",)
    """The parts of the observation that say what to do. Primitives and instincts never see them."""
    unnormalized_groups: Sequence[str] = ()
    """The parts of the observation that are already well scaled, such as a one-hot."""
    metric_reductions: Any = {}  # noqa: RUF012
    """How an episode's value follows from a metric's steps: "mean" (the default), "sum" or "final".
    A summed or final metric called "success" is evaluated as `success_rate`. A "group" is a whole
    number that labels the episode, and evaluations also report the episodes of each label."""
    cell_size: Any = 1.0
    """The side of the cells that coverage counts `position` in, or one for each coordinate."""
    position_labels = ("x", "y")
    """What plots call the coordinates of `position`."""
    position_bounds: Any = None
    """The bounds of each coordinate, such as `[(0, 1), (-2, 2)]`, if it has any."""
    goal_count: Any = 0
    """If the goal is a one-hot, its size. Evolution needs that, and `set_goal`."""
    steering_limits: Sequence[float] = ()
    """If the goal is a command of forward, sideways and turning speed, the largest of each. With
    `set_goal`, this lets the keyboard steer the robot in `mcpjax view`."""
    scoring_settings: Any = {}  # noqa: RUF012
    """Settings that have other values in evaluations and videos, such as `{"noise": 0.0}`."""
    alternative_settings: tuple[tuple[str, ...], ...] = ()
    """Sets of settings of which exactly one applies. Giving one clears the others."""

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
            add_task(name, declare, is_shipped(cls))

    @functools.cached_property
    def model(self) -> mujoco.MjModel:
        """The compiled model, for finding things by name. Changes to it have no effect."""
        from mcpjax.task.model import compile_model

        return compile_model(self)

    @functools.cached_property
    def dt(self) -> float:
        """The seconds in a control step. With `simulate`, that is the model's timestep."""
        return float(self.model.opt.timestep * (1 if self._defines("simulate") else self.substeps))

    @property
    def has_cost(self) -> bool:
        """Whether `cost` applies. Override this if that depends on a setting."""
        return self._defines("cost")

    @property
    def has_mirror(self) -> bool:
        """Whether the mirror methods apply. Override this if that depends on a setting."""
        return self._defines("mirror_observation")

    @property
    def longest_episode(self) -> int:
        """The steps after which `truncated` has surely ended an episode, or 0 if that is not known.

        Override this if the task's data decide it. It then caps `episode_steps`.
        """
        return 0

    def check_settings(self) -> None:
        """Raise `UsageError` if the settings contradict each other. It runs before `__init__`."""

    def load_data(self, random: Generator) -> dict[str, ArrayLike]:
        """Return named arrays, such as a motion clip or a table of layouts, as `state.data`.

        They are arguments of the compiled program, and not constants in it. JAX does not trace
        this method. Training and evaluation get generators with different seeds.
        """
        return {}

    def start(self, state: State, key: Array) -> State:
        """Begin an episode from the model's first keyframe, or without one from its rest pose."""
        import jax

        noise = jax.random.uniform(key, state.qvel.shape, minval=-0.05, maxval=0.05)
        return state.replace(qvel=state.qvel + noise)

    def observe(self, state: State) -> dict[str, ArrayLike]:
        """Named parts of the observation, in order.

        Only critics, and a teacher with `policy.privileged`, see the part called "privileged".
        """
        raise NotImplementedError

    def reward(self, before: State, action: Array, after: State) -> ArrayLike | dict[str, Any]:
        """A number, or named terms that are summed and logged."""
        raise NotImplementedError

    def terminated(self, state: State) -> ArrayLike:
        """Whether the episode ends here, before its time limit."""
        return False

    def truncated(self, state: State) -> ArrayLike:
        """Whether the episode stops here without having failed, as at the end of a motion clip.

        As at the time limit, the learner bootstraps from the value of the last state.
        """
        return False

    def diverged(self, state: State) -> ArrayLike:
        """Whether this state counts as a blow-up. The episode ends, and the step is discarded."""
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

    def actuate(self, state: State, action: Array) -> ArrayLike | State:
        """Return the `ctrl` for an action, or a changed state, such as one with a new `mocap_pos`.

        Here `state.action` is still the previous action.
        """
        raise NotImplementedError

    def simulate(self, state: State, action: Array) -> State:
        """Return the state after one control step, for a task that does not use MuJoCo's physics.

        Such a task needs `action_size`. Its `mjcf` is optional, and is only drawn.
        """
        raise NotImplementedError

    def set_goal(self, state: State, goal: Array) -> State:
        """Return a start whose observed goal is `goal`. Reports and evolutions choose goals so."""
        raise NotImplementedError

    def initial_shared(self) -> dict[str, ArrayLike]:
        """Return the first `state.shared`, which all environments read and training changes."""
        return {}

    def count_shared(self, state: State) -> dict[str, ArrayLike]:
        """Return what this step adds to the counts that `update_shared` is given."""
        return {}

    def update_shared(self, shared: dict[str, Array], counts: dict[str, Array]) -> dict[str, Any]:
        """Return the next `state.shared`, from the counts summed over all steps of an update."""
        return shared

    def noise_scales(self, state: State) -> dict[str, ArrayLike]:
        """For parts of the observation, how far uniform noise may move each entry either way."""
        return {}

    def randomize_model(self, model: mujoco.MjModel, random: Generator) -> None:
        """Change a copy of the model in place, with NumPy. Each episode takes one such copy."""

    def delay_ranges(self) -> dict[str, tuple[float, float]]:
        """Return the shortest and the longest delay in seconds, for "action" and "observation".

        Each episode draws its delays, as whole physics steps. JAX does not trace this method.
        """
        return {}

    def mirror_observation(self, obs: dict[str, Array]) -> dict[str, ArrayLike]:
        """Return the groups that differ in the left-right mirror image of an observation.

        It may swap entries, negate them and add constants. PPO then also learns from the mirror
        image of every step. The task needs `mirror_action` and `mirror_state` too.
        """
        raise NotImplementedError

    def mirror_action(self, action: Array) -> ArrayLike:
        """Return the mirror image of an action."""
        raise NotImplementedError

    def mirror_state(self, state: State) -> State:
        """Return the mirror image of a start, with which the other two methods are checked."""
        raise NotImplementedError

    def log_metrics(self, state: State) -> dict[str, ArrayLike]:
        """Named numbers that are no part of the reward. See `metric_reductions`."""
        return {}

    def draw_markers(self, state: State) -> list[dict[str, Any]]:
        """Shapes for videos, such as `[{"type": "arrow", "fromto": [start, end]}]`.

        A sphere or a box has a `pos`, and an arrow, a capsule or a cylinder a `fromto`. Each may
        have a `size` and an `rgba`, as a geom has. A `pos` or `fromto` with rows draws a shape
        for each row.
        """
        return []

    def draw_ghost(self, state: State) -> ArrayLike:
        """Return a `qpos` in which videos show a translucent copy of the robot."""
        raise NotImplementedError

    def draw_map(self, state: State) -> dict[str, ArrayLike]:
        """Return what plots show beside `position`: a `heading` (a unit vector), a `target` (a
        point) and `hazards` (the corners of each outline). Videos show the first two.
        """
        return {}

    def draw_gait(self, state: State) -> dict[str, ArrayLike]:
        """Return what the report's gait figure shows, as any of these vectors.

        `command` and `velocity` are the forward, sideways and turning speeds. `footfalls` says
        whether each foot is on the ground, and `torque` has an entry for each actuator.
        """
        return {}

    def export_metadata(self) -> dict[str, Any]:
        """Return plain JSON for the key `task` of an ONNX file, such as where the sensors are."""
        return {}

    def export_arrays(self) -> dict[str, ArrayLike]:
        """Return arrays for the key `arrays` of an ONNX file, such as a reference motion.

        Unlike `export_metadata`, a run does not record them, so exporting it needs the task.
        """
        return {}

    def rank_scores(self, scores: dict[str, float]) -> float:
        """The best policy of a run is the one whose evaluation this is highest for."""
        return scores["return_mean"]

    @classmethod
    def _defines(cls, method: str) -> bool:
        return getattr(cls, method) is not getattr(Task, method)


def task_name(task: object) -> Any:
    """For a class, the name that now stands for it. Anything else is left to the settings."""
    if isinstance(task, Task):
        raise UsageError(f"Give the class {type(task).__name__} itself, without the ().")
    if not isinstance(task, type):
        return task
    if task is Task or not issubclass(task, Task):
        raise UsageError(f"A task is a name or a subclass of mcpjax.Task, not {task.__name__}.")
    declare = functools.partial(declared_config, task, task._known_as, Task)
    add_task(task._known_as, declare, is_shipped(task))
    return task._known_as
