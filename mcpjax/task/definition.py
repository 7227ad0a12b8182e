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
    """The base class of a task for your own robot: `class Crawler(mcpjax.Task, name="crawler")`.

    A subclass sets `mjcf`, and defines `observe` and `reward`. Write each method for a single
    environment. JAX traces the methods that take a `State`, so use `jax.numpy` in them.

    By default, an action has one entry for each actuator, and the range from -1 to 1 maps to that
    actuator's `ctrlrange`. An annotated attribute, such as `speed: float = 1.0`, becomes the
    setting `--task.speed`.
    """

    mjcf: Any = ""
    """The MuJoCo model: XML text, a `mujoco.MjSpec`, or the path of an MJCF or a URDF file. A path
    is relative to the folder of the Python file that sets this attribute. `mjcf` may also be a
    method that returns the model in one of these forms."""
    episode_steps = 1000
    """The time limit of an episode, in control steps."""
    training_episode_steps = 0
    """A shorter time limit for training, in control steps. If it is 0, training uses episode_steps.
    Evaluations always use episode_steps."""
    stagger_episodes = False
    """Whether to end each environment's first episode at a random step, so that every rollout has
    both early and late steps. Turn this on if most episodes reach the time limit. It is always on
    for a task with a cost."""
    substeps = 5
    """The number of physics steps in one control step."""
    solver_iterations = 0
    """The maximum number of Newton iterations of the constraint solver during training. If it is 0,
    the solver runs to convergence."""
    line_search_iterations = 0
    """The maximum number of iterations of the solver's line search during training. If it is 0, the
    model's own value is used."""
    max_contacts = 64
    """The number of contacts per environment for which the warp engine reserves memory."""
    action_size: Any = None
    """The number of entries in an action. By default, there is one for each actuator."""
    action_low: Any = -1.0
    """The lower bound of an action: one number, or one for each entry."""
    action_high: Any = 1.0
    """The upper bound of an action: one number, or one for each entry. If the task does not define
    `actuate`, the two bounds map to the ends of each actuator's `ctrlrange`."""
    actuate_each_substep = False
    """Whether to call `actuate` before every physics step, as a motor model needs. By default, it
    is called once in each control step."""
    goal_groups: Sequence[str] = ("goal",)
    """The names of the observation groups that tell the robot what to do, such as a target or a
    command. Primitives and instincts never observe these groups."""
    unnormalized_groups: Sequence[str] = ()
    """The names of the observation groups that are already well scaled and are not normalised, such
    as a one-hot vector."""
    metric_reductions: Any = {}  # noqa: RUF012
    """Maps the name of a metric to the way that its steps are reduced to one value per episode.

    The reductions are "mean" (the default), "sum", "final" and "group". A metric called "success"
    with "sum" or "final" is reported as `success_rate`. A "group" metric is a whole number that
    labels the episode, and an evaluation then also reports the results for each label.
    """
    cell_size: Any = 1.0
    """The size of the grid cells in which coverage counts visits to a `position`: one number, or
    one for each coordinate."""
    position_labels = ("x", "y")
    """The axis labels that plots use for the two coordinates of `position`."""
    position_bounds: Any = None
    """The bounds of each coordinate of `position`, such as `[(0, 1), (-2, 2)]`, if there are
    any."""
    goal_count: Any = 0
    """The size of the goal, if it is a one-hot vector. Evolution needs this size and `set_goal`."""
    steering_limits: Sequence[float] = ()
    """The maximum forward, sideways and turning speeds, if the goal is a command of these three. If
    the task also defines `set_goal`, you can steer with the keyboard in `mcpjax view`."""
    scoring_settings: Any = {}  # noqa: RUF012
    """The settings to override in evaluations and videos, such as `{"noise": 0.0}`."""
    alternative_settings: tuple[tuple[str, ...], ...] = ()
    """Groups of mutually exclusive settings. Exactly one setting of each group applies, and giving
    one clears the others."""

    _folder: ClassVar[Path]
    _known_as: ClassVar[str]

    def __init_subclass__(cls, name: str | None = None, **options: Any) -> None:
        """Register the task. A class without `name` is not listed, and is known by its class
        name."""
        super().__init_subclass__(**options)
        if "mjcf" in vars(cls):
            cls._folder = folder_of(cls)
        cls._known_as = cls.__name__ if name is None else name
        declare = functools.partial(declared_config, cls, cls._known_as, Task)
        if name is None:
            offer_task(cls._known_as, declare)
        else:
            add_task(name, declare, is_shipped(cls))

    @functools.cached_property
    def model(self) -> mujoco.MjModel:
        """The compiled model, for looking up objects by name. Changes to it have no effect."""
        from mcpjax.task.model import compile_model

        return compile_model(self)

    @functools.cached_property
    def dt(self) -> float:
        """The duration of a control step in seconds.

        If the task defines `simulate`, this is the model's timestep.
        """
        return float(self.model.opt.timestep * (1 if self._defines("simulate") else self.substeps))

    @property
    def has_cost(self) -> bool:
        """Whether the task has a `cost`. Override this property if that depends on a setting."""
        return self._defines("cost")

    @property
    def has_mirror(self) -> bool:
        """Whether the mirror methods apply. Override this property if that depends on a setting."""
        return self._defines("mirror_observation")

    @property
    def longest_episode(self) -> int:
        """The number of steps by which `truncated` has ended every episode, or 0 if it is unknown.

        Override this property if the task's data determine the length of an episode. The value then
        caps `episode_steps`.
        """
        return 0

    def check_settings(self) -> None:
        """Raise `UsageError` if the settings contradict each other. This runs before `__init__`."""

    def load_data(self, random: Generator) -> dict[str, ArrayLike]:
        """Return named arrays, such as a motion clip, which other methods read as `state.data`.

        The arrays are arguments of the compiled program, so large ones do not slow compilation. JAX
        does not trace this method. Training and evaluation pass generators with different random
        seeds.
        """
        return {}

    def start(self, state: State, key: Array) -> State:
        """Return the first state of an episode.

        The given state is in the model's first keyframe, or in its rest pose if the model has no
        keyframe. By default, this method adds a little noise to the velocities.
        """
        import jax

        noise = jax.random.uniform(key, state.qvel.shape, minval=-0.05, maxval=0.05)
        return state.replace(qvel=state.qvel + noise)

    def observe(self, state: State) -> dict[str, ArrayLike]:
        """Return the observation as an ordered dictionary of named arrays, which are called groups.

        The group called "privileged" is seen only by critics, and by a teacher policy that is
        trained with `policy.privileged`.
        """
        raise NotImplementedError

    def reward(self, before: State, action: Array, after: State) -> ArrayLike | dict[str, Any]:
        """Return the reward for the step from `before` to `after`.

        The reward is one number, or a dictionary of named terms, which are summed and logged.
        """
        raise NotImplementedError

    def terminated(self, state: State) -> ArrayLike:
        """Return whether the episode terminates in this state, before its time limit."""
        return False

    def truncated(self, state: State) -> ArrayLike:
        """Return whether the episode stops without having failed, as at the end of a motion clip.

        The learner bootstraps from the value of the last state, as it does at the time limit.
        """
        return False

    def diverged(self, state: State) -> ArrayLike:
        """Return whether the simulation has blown up in this state.

        The episode then ends, and the step is discarded.
        """
        return False

    def cost(self, state: State) -> ArrayLike:
        """Return the safety cost of a state, such as 1 inside a hazard and 0 elsewhere.

        The safety methods keep this cost low, and they need the task to define it.
        """
        raise NotImplementedError

    def position(self, state: State) -> ArrayLike:
        """Return two coordinates that locate the robot, for plots of paths and for coverage.

        Skill discovery can use them as the feature `xy`.
        """
        raise NotImplementedError

    def update(self, state: State, key: Array) -> State:
        """Return the state with any changes between steps, such as a new goal or a push.

        This method runs after the reward and the termination are computed, and before `observe`.
        """
        return state

    def actuate(self, state: State, action: Array) -> ArrayLike | State:
        """Return the `ctrl` for an action, or a changed state, such as one with a new `mocap_pos`.

        In this method, `state.action` is still the previous action.
        """
        raise NotImplementedError

    def simulate(self, state: State, action: Array) -> State:
        """Return the state after one control step, for a task that does not use MuJoCo's physics.

        Such a task must set `action_size`. Its `mjcf` is optional, and is used only for rendering.
        """
        raise NotImplementedError

    def set_goal(self, state: State, goal: Array) -> State:
        """Return the start state, changed so that its observed goal is `goal`.

        Reports and evolution use this method to choose the goal of an episode.
        """
        raise NotImplementedError

    def initial_shared(self) -> dict[str, ArrayLike]:
        """Return the initial `state.shared`: arrays that all environments read.

        Training changes these arrays once in each update, through `update_shared`.
        """
        return {}

    def count_shared(self, state: State) -> dict[str, ArrayLike]:
        """Return this step's contribution to the counts that `update_shared` receives."""
        return {}

    def update_shared(self, shared: dict[str, Array], counts: dict[str, Array]) -> dict[str, Any]:
        """Return the next `state.shared`, from the counts summed over all steps of an update."""
        return shared

    def noise_scales(self, state: State) -> dict[str, ArrayLike]:
        """Return the amplitude of the observation noise for each group that has any.

        An amplitude is one number, or one for each entry. The noise is uniform between minus and
        plus the amplitude.
        """
        return {}

    def randomize_model(self, model: mujoco.MjModel, random: Generator) -> None:
        """Randomise a copy of the model in place, with NumPy, for domain randomisation.

        Each episode uses one of the randomised copies.
        """

    def delay_ranges(self) -> dict[str, tuple[float, float]]:
        """Return the shortest and the longest delay in seconds, for "action" and "observation".

        Each episode samples its delays in whole physics steps. JAX does not trace this method.
        """
        return {}

    def mirror_observation(self, obs: dict[str, Array]) -> dict[str, ArrayLike]:
        """Return the groups of an observation that change in its left-right mirror image.

        This method may only swap entries, negate them and add constants. If a task defines it, PPO
        also learns from the mirror image of every step. The task must then define `mirror_action`
        and `mirror_state` too.
        """
        raise NotImplementedError

    def mirror_action(self, action: Array) -> ArrayLike:
        """Return the mirror image of an action."""
        raise NotImplementedError

    def mirror_state(self, state: State) -> State:
        """Return the mirror image of a start state.

        It is used to check `mirror_observation` and `mirror_action` against the simulator.
        """
        raise NotImplementedError

    def log_metrics(self, state: State) -> dict[str, ArrayLike]:
        """Return named metrics, which are logged and evaluated but are not part of the reward.

        `metric_reductions` sets how the steps of an episode are combined.
        """
        return {}

    def draw_markers(self, state: State) -> list[dict[str, Any]]:
        """Return shapes to draw in videos, such as `[{"type": "arrow", "fromto": [start, end]}]`.

        A sphere or a box needs a `pos`. An arrow, a capsule or a cylinder needs a `fromto`. Each
        shape may also have a `size` and an `rgba`, as a MuJoCo geom does. If `pos` or `fromto` has
        several rows, one shape is drawn for each row.
        """
        return []

    def draw_ghost(self, state: State) -> ArrayLike:
        """Return the `qpos` of a translucent copy of the robot, which videos draw."""
        raise NotImplementedError

    def draw_map(self, state: State) -> dict[str, ArrayLike]:
        """Return what plots of `position` show besides the path.

        The keys may be `heading` (a unit vector), `target` (a point) and `hazards` (the corners of
        the outline of each hazard). Videos also show the heading and the target.
        """
        return {}

    def draw_gait(self, state: State) -> dict[str, ArrayLike]:
        """Return the vectors that the report's gait plot shows. Each of them is optional.

        `command` and `velocity` are the commanded and the actual forward, sideways and turning
        speeds. `footfalls` says whether each foot is on the ground, and `torque` has an entry for
        each actuator.
        """
        return {}

    def export_metadata(self) -> dict[str, Any]:
        """Return JSON data, such as where the sensors are, to store in an exported ONNX file.

        The data are stored under the key `task`.
        """
        return {}

    def export_arrays(self) -> dict[str, ArrayLike]:
        """Return arrays, such as a reference motion, to store in an exported ONNX file.

        The arrays are stored under the key `arrays`. A run folder records `export_metadata`, but
        not these arrays, so the task must be available when you export the run.
        """
        return {}

    def rank_scores(self, scores: dict[str, float]) -> float:
        """Return one number that ranks a policy, given the metrics of its evaluation.

        A run keeps the policy with the highest number as its best. The default is the mean return.
        """
        return scores["return_mean"]

    @classmethod
    def _defines(cls, method: str) -> bool:
        return getattr(cls, method) is not getattr(Task, method)


def folder_of(task: type) -> Path:
    """Return the folder of the class's file, or the working directory if the class has no file."""
    try:
        return Path(inspect.getfile(task)).resolve().parent
    except (OSError, TypeError):
        return Path.cwd()


def task_name(task: object) -> Any:
    """For a class, the name that now stands for it. Anything else is left to the settings."""
    if isinstance(task, Task):
        raise UsageError(f"Pass the class {type(task).__name__} itself, without the ().")
    if not isinstance(task, type):
        return task
    if task is Task or not issubclass(task, Task):
        raise UsageError(
            f"A task must be a name or a subclass of mcpjax.Task, not {task.__name__}."
        )
    declare = functools.partial(declared_config, task, task._known_as, Task)
    add_task(task._known_as, declare, is_shipped(task))
    return task._known_as
