"""A `mcpjax.Task`, built into an environment on one of the engines."""

import copy
import dataclasses
import operator
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jaxtyping import Array, PRNGKeyArray
from numpy.typing import NDArray

from mcpjax import digests
from mcpjax.config.declared import DeclaredConfig
from mcpjax.errors import UsageError
from mcpjax.extensions import is_shipped
from mcpjax.physics import hidden_state
from mcpjax.physics.choice import make_engine, unoptimised
from mcpjax.physics.convergence import cap_solver, solve_to_convergence
from mcpjax.physics.engine import APPLIED, Engine, Inputs, SensorData, over_substeps
from mcpjax.physics.frames import Frames
from mcpjax.physics.ground import Ground
from mcpjax.physics.model_info import model_digest
from mcpjax.spaces import POSITION, PRIVILEGED, Group, Observation, Spaces
from mcpjax.task.attributes import (
    action_bounds,
    make_instance,
    plane_of,
    reductions_of,
    spanning,
    steering_limits_of,
    usual_bounds,
)
from mcpjax.task.audit import audit
from mcpjax.task.calls import Calls
from mcpjax.task.definition import Task
from mcpjax.task.delays import Delays
from mcpjax.task.derived import (
    ARRAYS,
    FIELDS_ON_REQUEST,
    KINEMATIC,
    SENSED,
    Fields,
    Robot,
    TaskState,
    as_state,
    at_rest,
    fields_of,
    first_data,
)
from mcpjax.task.description import (
    code_digests,
    control_ends,
    goal_digest,
    held_pose,
    sensors_read,
    usual_start,
)
from mcpjax.task.environment import (
    Context,
    Environment,
    Observed,
    Pool,
    Simulation,
    TimeStep,
    View,
)
from mcpjax.task.faults import is_calm, is_usable
from mcpjax.task.mirror import Mirror
from mcpjax.task.mirror_trial import check_mirror
from mcpjax.task.model import (
    control_ranges,
    force_sensors,
    sensor_slices,
    shared_model,
    simulated_model,
)
from mcpjax.task.scoring import Scoring
from mcpjax.task.spelling import check_spelling
from mcpjax.task.starts import STARTS, read_starts
from mcpjax.task.state import State
from mcpjax.task.tunables import calls_back, find_tunables
from mcpjax.task.variants import Variants

_ANY_KEY = jax.ShapeDtypeStruct((2,), np.uint32)


@dataclasses.dataclass
class _Findings:
    """What takes a compilation to find out about a task."""

    ctrl_range: Any
    home: Any = None


# Training builds a task several times.
_SENSORS: dict[tuple[Any, ...], set[str]] = {}
"""The sensors that an audited task reads, by its class and the digests of its model and trace."""
_FINDINGS: dict[tuple[Any, ...], _Findings] = {}
"""These are keyed by the code that they follow from, and by the task's data and shared state."""


class TaskEnvironment(Environment):
    config: DeclaredConfig

    def __init__(self, config: DeclaredConfig, engine: str, pool: Pool) -> None:
        self.config, self.definition = config, config.definition
        self._owner = config.definition.__name__
        self.episode_steps = config.training_episode_steps or config.episode_steps
        task = make_instance(config)
        self._model, self._has_cost = shared_model(task), config.has_cost
        digest = model_digest(self._model)
        self._delays = Delays.of(task, float(self._model.opt.timestep))
        self._study(task, digest, pool)
        if isinstance(task.model, mujoco.MjModel) and model_digest(task.model) != digest:
            raise UsageError(
                f"{self._owner} changes self.model, which the physics does not see. Edit the "
                "MJCF, or use randomize_model."
            )
        self.episode_steps = min(self.episode_steps, task.longest_episode or self.episode_steps)
        self.staggered = bool(task.stagger_episodes) or self._has_cost
        self.takes_goal = self.calls.defines("set_goal")
        self.ranks_policies = not self._shapes["persistent"] or self.calls.defines("rank_scores")
        if task.mjcf:
            self.model, self.control_step = self._model, Task.dt.func(task)  # type: ignore[attr-defined]
        self.steering_limits = steering_limits_of(task, self.spaces)
        self._each_substep = task.actuate_each_substep is True and task.substeps > 1
        self._actuations = task.substeps if self._each_substep or self._delays else 1
        if not self.calls.defines("simulate"):
            self._build_physics(task, engine, pool)
        elif read := sorted({*self._sensors, *self._rest.fields}):
            raise UsageError(
                f"{self._owner} reads {read[0]}, which only MuJoCo's physics computes, and its "
                "method simulate replaces the physics. Keep the value in state.extras."
            )
        self.program_key = self._code and self._program_key(task, digest, engine)
        if config.has_mirror and pool == Pool.TRAINING:
            self.mirror = Mirror.of(self.calls, self.spaces_with(privileged=True))
            check_mirror(self._nominal_copy, self.mirror, self.program_key)

    def start(self, key: PRNGKeyArray, previous: TaskState | None) -> TaskState:
        if pool := self.context.arrays.get("readings"):
            index = jax.random.randint(key, (), 0, STARTS)
            state = self._start(self._keys[index])
            state = self._with_readings(state, *jax.tree.map(lambda x: x[index], pool))
        else:
            state = self._start(key, previous)
        if self.context.goal is not None:
            state = self.aimed(state, self.context.goal)
        if self.resets_with_physics:
            # A physics step's readings are of the state that it began in.
            _, readings = self._sensing.step(*self._inputs(state))
            fields = {name: x for name, x in readings.derived.items() if name in KINEMATIC}
            state = self._with_readings(state, readings.sensordata, fields)
        if self._delays:
            state = state._replace(lag=self._delays.begin(jax.random.fold_in(key, 2**31), state))
        return state

    def aimed(self, state: TaskState, goal: Array) -> TaskState:
        return self._changed_by("set_goal", state, goal)

    def resume(self, start: TaskState, own: TaskState) -> TaskState:
        return start._replace(step_count=own.step_count, persistent=own.persistent)

    def observe(self, state: TaskState, key: PRNGKeyArray) -> Observed:
        shown = self.shown(state)
        obs = self.calls.observe(shown)
        if self._delays and self._delays.observation[1] and state.lag:
            late = self.calls.observe(self.shown(self._delays.sensed(state)))
            obs |= {name: x for name, x in late.items() if name != PRIVILEGED}
        blame = state.blame.unless(is_usable(*obs.values()), "observe")
        if self.calls.defines("noise_scales"):
            scales = self.calls.noise_scales(shown, obs)
            blame = blame.unless(is_usable(*scales.values()), "noise_scales")
            draws = jax.random.uniform(key, (sum(map(len, scales.values())),), minval=-1, maxval=1)
            noise = jnp.split(draws, np.cumsum([len(x) for x in scales.values()])[:-1])
            obs |= {k: obs[k] + scales[k] * x for k, x in zip(scales, noise, strict=True)}
        if self.plane:
            obs[POSITION] = self.calls.read("position", shown, (2,))
            blame = blame.unless(is_usable(obs[POSITION]), "position")
        return state._replace(blame=blame), obs

    def step(
        self, state: TaskState, action: Array, key: PRNGKeyArray
    ) -> tuple[TaskState, TimeStep]:
        after, flags = self.move(state, action)
        blew_up = flags.get("diverged", False) | ~is_usable(action)
        # What a method makes of a simulation that is blowing up is not its fault.
        counts = (~blew_up & is_calm(after.physics)) | (
            (after.blame.culprit > 0) & is_usable(action)
        )
        after, outcome = self._judge(state, action, after, key)
        faults = {
            f"{self._owner}.{method}": counts & failed
            for method, failed in after.blame.by_method().items()
            if self.calls.defines(method)
        }
        diverged = outcome.diverged | blew_up | (after.blame.culprit > 0)
        return after, outcome._replace(**flags | {"diverged": diverged}, faults=faults)

    def move(self, state: TaskState, action: Array) -> tuple[TaskState, dict[str, Any]]:
        """Return the state after a control step's physics, and what went wrong in that."""
        flags: dict[str, Any] = {}
        if self.calls.defines("simulate"):
            after = self._changed_by("simulate", state, action)
        elif self._delays:
            after, flags = self._delays.drive(state, action, self._actuated, self._step_engine)
        elif self._actuations == 1:
            after, readings = self._drive(state, action)
            flags = readings.flags
        else:
            after, each = jax.lax.scan(self._drive, state, jnp.tile(action, (self._actuations, 1)))
            flags = over_substeps(each).flags
        return after._replace(action=action, step_count=state.step_count + 1), flags

    def mirrored(self, state: TaskState) -> TaskState:
        """Return the mirror image of a start."""
        return self._changed_by("mirror_state", state)

    def next_shared(self, counts: dict[str, Array]) -> dict[str, Array]:
        return self.calls.next_shared(self.context.shared, counts)

    def view(self, state: TaskState, obs: Observation) -> View:
        shown, position = self.shown(state), obs.get(POSITION, jnp.zeros(2))
        drawn: dict[str, Any] = {"markers": self.calls.markers(shown), **self.calls.map(shown)}
        if self.calls.defines("draw_ghost"):
            drawn["ghost"] = self.calls.read("draw_ghost", shown, shown.qpos.shape)
        return View(state.physics, position, gait=self.calls.gait(shown), **drawn)

    def export_arrays(self) -> dict[str, Array]:
        return self.calls.arrays("export_arrays")

    def export_metadata(self) -> dict[str, Any]:
        return self.calls.export_metadata()

    def shown(self, state: TaskState) -> State:
        """Return the state as the user's methods see it."""
        return as_state(self._robot, fields_of(self._robot, state, self.context))

    def home(self) -> NDArray[np.float64]:
        """Return the pose that episodes start around, or a keyframe that a zero action holds."""
        if self._findings.home is None:
            self._findings.home = self._find_home()
        return np.asarray(self._findings.home)

    def digests(self) -> dict[str, str]:
        if is_shipped(self.definition):
            return {}
        cell = self.plane.cell if self.plane else None
        robot = self._robot._replace(frames=self._robot.frames.plain())
        found = code_digests(self.calls, robot, self._shapes, cell) | self._scoring.digests()
        found |= self._array_digests
        # Only evolution trains on goals that it chooses.
        if self.takes_goal and self.config.goal_count and (size := self.spaces.is_goal.sum()):
            found["set_goal"] = goal_digest(self.calls, robot, self._shapes, size)
        if self.spaces.action_low + self.spaces.action_high != usual_bounds(self.spaces):
            found["action_low and action_high"] = digests.digest(
                self.spaces.action_low, self.spaces.action_high
            )
        found |= {"delay_ranges": digests.digest(self._delays)} if self._delays else {}
        return found | ({"actuate_each_substep": "true"} if self._each_substep else {})

    def rank(self, scores: Mapping[str, float]) -> float:
        return self._scoring.rank(scores)

    def _start(self, key: PRNGKeyArray, previous: TaskState | None = None) -> TaskState:
        key, variant_key = jax.random.split(key)
        rest = self._rest._replace(variant=self._robot.variants.draw(variant_key))
        if previous is None or not (kept := previous.persistent):
            return self._changed_by("start", rest, key)
        # What a blow-up has spoilt would otherwise spoil every later episode.
        first, sound = self._changed_by("start", rest, key), is_usable(*jax.tree.leaves(kept))
        kept = jax.tree.map(lambda x, new: jnp.where(sound, x, new), kept, first.persistent)
        return self._changed_by("start", rest._replace(persistent=kept), key)

    def _changed_by(self, method: str, state: TaskState, *argument: Array) -> TaskState:
        """Return the state after one of the methods that may change it."""
        given, blame = self.shown(state), state.blame
        if method in ("start", "actuate"):
            changed = getattr(self.calls, method)(given, *argument)
        else:
            changed = self.calls.change(method, given, *argument)
        if self.calls.defines(method):
            names = (*ARRAYS, "ctrl", "xfrc_applied")
            written = [
                x for name in names if (x := getattr(changed, name)) is not getattr(given, name)
            ]
            sound = is_usable(*written, *jax.tree.leaves(changed.persistent))
            if method == "actuate":
                sound |= ~(is_usable(*argument) & is_calm(state.physics))
            blame = blame.unless(sound, method)
            if changed.extras is not given.extras:
                blame = blame.after_writing(changed.extras, method)
        return state._replace(
            physics=state.physics._replace(**{name: getattr(changed, name) for name in ARRAYS}),
            applied=None if state.applied is None else changed.xfrc_applied,
            blame=blame,
            **{name: getattr(changed, name) for name in ("extras", "persistent", "ctrl", "action")},
        )

    def _drive(self, state: TaskState, action: Array) -> tuple[TaskState, SensorData]:
        return self._step_engine(self._actuated(state, action))

    def _actuated(self, state: TaskState, action: Array) -> TaskState:
        if self.calls.defines("actuate"):
            return self._changed_by("actuate", state, action)
        return state._replace(ctrl=spanning(self.spaces, self.ctrl_range, action))

    def _step_engine(self, state: TaskState) -> tuple[TaskState, SensorData]:
        physics, readings = self._engine.step(*self._inputs(state))
        if physics.hidden is None:
            physics = physics._replace(hidden=state.physics.hidden)
        fields = readings.derived | {SENSED: readings.cfrc_ext}
        for name in ("cfrc_ext", SENSED):
            if name in fields and state.applied is not None:
                # MuJoCo counts an applied force as external, and a task asks about contacts.
                fields[name] = fields[name].at[:, 3:].add(-state.applied[:, :3])
        state = self._with_readings(state, readings.sensordata, fields)
        return state._replace(physics=physics), readings

    def _inputs(self, state: TaskState) -> Inputs:
        physics = state.physics
        if not hidden_state.users(self._simulated.model):
            # If the state has a hidden part, that belongs to sensors which the task never reads.
            physics = physics._replace(hidden=None)
        applied = {} if state.applied is None else {APPLIED: state.applied}
        return Inputs(physics, state.ctrl, {**self._variants.overrides(state.variant), **applied})

    def _with_readings(self, state: TaskState, sensordata: Array, fields: Fields) -> TaskState:
        if self._sensors:
            state = state._replace(sensordata=self._simulated.spread(sensordata, state.sensordata))
        return state._replace(fields={k: fields.get(k, x) for k, x in state.fields.items()})

    def _judge(
        self, before: TaskState, action: Array, after: TaskState, key: PRNGKeyArray
    ) -> tuple[TaskState, TimeStep]:
        calls, shown, no = self.calls, self.shown(after), jnp.array(False)
        terms = calls.reward(self.shown(before), action, shown)
        reward = sum(terms.values(), jnp.float32(0))
        blame = after.blame.unless(is_usable(reward, *terms.values()), "reward")
        metrics = {f"reward_{name}": term for name, term in terms.items() if name != ""}
        if self._has_cost:
            metrics["cost"] = calls.read("cost", shown)
            blame = blame.unless(is_usable(metrics["cost"]), "cost")
        if logged := calls.metrics(shown):
            blame = blame.unless(is_usable(*logged.values()), "log_metrics")
        if counts := calls.counts(shown):
            blame = blame.unless(is_usable(*counts.values()), "count_shared")
        ends = dict.fromkeys(("terminated", "truncated", "diverged"), no)
        for method in filter(calls.defines, ends):
            ends[method] = (value := calls.read(method, shown)) != 0
            blame = blame.unless(~jnp.isnan(value), method) if method != "diverged" else blame
        update_key, noise_key = jax.random.split(key)
        after = after._replace(blame=blame)
        after = self._changed_by("update", after, update_key) if calls.defines("update") else after
        after, obs = self.observe(after, noise_key)
        return after, TimeStep(
            obs,
            reward,
            **ends,
            metrics=metrics | logged,
            overflowed=no,
            unconverged=no,
            faults={},
            counts=counts,
        )

    def _study(self, task: Task, digest: bytes, pool: Pool) -> None:
        """Find out what the user's code computes and reads, and refuse it if it has a mistake."""
        model = self._model
        vars(task).setdefault("model", model)
        self.calls, (low, high) = Calls(task), action_bounds(task, model)
        check_spelling(type(task))
        self.plane = plane_of(task) if task._defines("position") else None
        randomize = task.randomize_model if task._defines("randomize_model") else None
        variants = Variants(model, randomize, f"{self._owner}.randomize_model", pool)
        frames, sensors = Frames(model, digest), sensor_slices(model)
        self._robot = Robot(model, frames, Ground(model), variants, sensors, set())
        self._rest = at_rest(model, len(low))
        data, shared = self.calls.data(pool.value), self.calls.arrays("initial_shared")
        self.context = Context({"data": data}, shared)
        given = {"load_data": data, "initial_shared": shared}
        self._array_digests = {method: digests.of_arrays(x) for method, x in given.items() if x}
        of_robot, whole = self._trace(low, high)
        if (code := (self.definition, digest, whole)) not in _SENSORS:
            audit(self.calls, self._robot, self._shapes)
            _SENSORS[code] = sensors_read(self.calls, self._robot, self._shapes)
        self._sensors = _SENSORS[code]
        if (known_as := (digest, of_robot, *self._array_digests.values())) not in _FINDINGS:
            ranges = None
            if task._defines("actuate"):
                constant = Context({"data": data}, shared)
                ranges = control_ends(self.calls, self._robot, self._shapes, self.spaces, constant)
            elif not task._defines("simulate"):
                ranges = control_ranges(model, self._owner)
            _FINDINGS[known_as] = _Findings(ranges)
        self._findings = _FINDINGS[known_as]
        self.ctrl_range = self._findings.ctrl_range

    def _trace(self, low: tuple[float, ...], high: tuple[float, ...]) -> tuple[str, str]:
        """Call every method to see what the task uses, and return two digests.

        The first is of the methods that start and drive the robot. The second is of all methods,
        without the values of the settings that are arguments.
        """
        sizes, metrics, reads = dict[str, int](), dict[str, None](), self._robot.reads

        def call_all(key: PRNGKeyArray, action: Array, context: Context) -> Any:
            env = self.given(**context._asdict())
            # A start may be constant, and a later state never is.
            state = jax.lax.optimization_barrier(env._start(key))
            results: list[Any] = [state, env._start(key, state) if state.persistent else None]
            self._starts_vary = bool(state.persistent or reads & {"progress", "shared"})
            for method in filter(self.calls.defines, ("actuate", "simulate")):
                results.append(env._changed_by(method, state, action))
            after, outcome = env._judge(state, action, state, key)
            sizes.update({name: len(x) for name, x in outcome.obs.items() if name != POSITION})
            metrics.update(
                {name: None for name in outcome.metrics if not name.startswith("reward_")}
            )
            goals = [x for name, x in outcome.obs.items() if name in task.goal_groups]
            if goals and self.calls.defines("set_goal"):
                results.append(aimed := env._changed_by("set_goal", state, jnp.concatenate(goals)))
                # Readings that were worked out ahead would miss what the goal moves.
                moved = map(operator.is_not, *(jax.tree.leaves(x.physics) for x in (state, aimed)))
                self._starts_vary |= any(moved)
            if task.has_mirror:
                results.append(env.mirrored(state))
            view = env.view(state, outcome.obs)
            self.has_gait = view.gait is not None
            shared = env.next_shared(outcome.counts)
            driving = results, after._replace(blame=self._rest.blame)
            return {"robot": driving, "rest": (after.blame, outcome, view, shared)}

        def trace(settings: dict[str, Any]) -> tuple[Any, ...]:
            context = self.context._replace(arrays=self.context.arrays | {"settings": settings})
            arguments = _ANY_KEY, self._rest.action, context
            return *jax.make_jaxpr(call_all, return_shape=True)(*arguments), arguments

        rest, task = self._rest, self.calls.task
        # Constants come first, so that whatever a method keeps for later calls is a constant.
        of_robot = digests.of_trace(*(constant := trace({})))["robot"]
        settings, traced = find_tunables(
            task, self.config.attributes(), lambda given: trace(given) if given else constant
        )
        whole = digests.digest(digests.of_trace(*traced), low, high)
        self._code = None if calls_back(traced[0].jaxpr) else whole
        fields = {name: x for name, x in rest.fields.items() if name in reads}
        self._rest = rest._replace(
            fields=fields, applied=rest.applied if self.calls.pushes else None
        )
        self._shapes = jax.eval_shape(
            lambda key: fields_of(self._robot, self._start(key), self.context), _ANY_KEY
        )
        self.context.arrays["settings"] = settings
        self.privileged_size = sizes.pop(PRIVILEGED, 0)
        self.reductions = reductions_of(task, list(metrics))
        self._scoring = Scoring(self.calls, self.reductions)
        groups = (
            Group(name, size, name not in task.unnormalized_groups, name in task.goal_groups)
            for name, size in sizes.items()
        )
        self.spaces = Spaces(tuple(groups), low, high)
        return digests.digest(of_robot, low, high), whole

    def _program_key(self, task: Task, model: bytes, engine: str) -> str:
        arrays, tables = self.context.arrays, self._robot.variants.tables.items()
        attributes = ("substeps", "max_contacts", "solver_iterations", "line_search_iterations")
        return digests.digest(
            *(self._owner, self._code, model, engine, [getattr(task, x) for x in attributes]),
            {k: x for k, x in self.config.attributes().items() if k not in arrays["settings"]},
            *(self.spaces, self.plane, self.reductions, self.staggered, self._each_substep),
            self._delays,
            *(part for name, (places, x) in tables for part in (name, places, x.tobytes())),
            jax.tree.map(jnp.shape, arrays),
            self._array_digests.get("initial_shared"),
        )

    def _build_physics(self, task: Task, engine: str, pool: Pool) -> None:
        read, fields = self._sensors, self._rest.fields
        kept = read | force_sensors(self._model, self._owner) if SENSED in fields else read
        self._simulated = simulated_model(task, self._model, kept)
        model = solve_to_convergence(self._simulated.model, engine)
        cap_solver(model, task.solver_iterations, task.line_search_iterations)
        self._variants = self._robot.variants.of_simulated(self._simulated)
        self._variants.make_room_in(model)
        derived = tuple(name for name in FIELDS_ON_REQUEST if name in fields)

        def make(substeps: int) -> Engine:
            return make_engine(engine, model, substeps, task.max_contacts, derived)

        self._engine = make(task.substeps // self._actuations)
        varied = tuple((name, places) for name, (places, _) in self._variants.tables.items())
        self.simulation = Simulation(self._engine, self._inputs, (varied, self.calls.pushes))
        if engine == "vector":
            # Tracing its kernel starts the compiler, which then works beside all that follows.
            example = self._rest._replace(variant=np.int32(0))  # type: ignore[arg-type]
            jax.eval_shape(lambda state: self._engine.step(*self._inputs(state)), example)
        kinematic = [name for name in derived if name in KINEMATIC]
        if (read or kinematic) and self._starts_vary:
            self.resets_with_physics, self._sensing = True, make(1)
        elif read or kinematic:
            self._keys = jax.random.split(jax.random.PRNGKey(pool.value), STARTS)
            draw = jax.vmap(lambda key, arrays: self.given(arrays=arrays)._start(key), (0, None))
            starts = jax.jit(draw, compiler_options=unoptimised())(self._keys, self.context.arrays)
            readings = read_starts(
                model, self._variants, jax.device_get(starts), kinematic, self._owner
            )
            self.context.arrays["readings"] = jax.device_put(readings)

    def _nominal_copy(self) -> "TaskEnvironment":
        """Return this task on MuJoCo C, with the model as it is written and not randomised."""
        env, variants = copy.copy(self), Variants(self._model, None, "", Pool.TRAINING)
        env._robot = self._robot._replace(variants=variants, frames=self._robot.frames.plain())
        env._variants, env.resets_with_physics = variants, False
        if self.simulation:
            own, room = self._engine, self.calls.task.max_contacts
            model = solve_to_convergence(self._simulated.model, "native")
            env._engine = make_engine("native", model, own.substeps, room, own.derived)
        return env

    def _find_home(self) -> NDArray[np.float64]:
        model, start = self._model, first_data(self._model).qpos.copy()
        if self.calls.defines("start"):
            start = usual_start(model, lambda key: self._start(key).physics.qpos)
        if not (self.calls.defines("actuate") and (model.key_qpos != start).any()):
            return np.asarray(start)

        @jax.jit
        def idle(pose: Array) -> Array:
            state = self.shown(self._start(jax.random.PRNGKey(0)))
            state = state.replace(qpos=jnp.float32(pose), qvel=jnp.zeros(model.nv))
            return self.calls.actuate(state, jnp.zeros(self.spaces.action_size)).ctrl

        ranges = self.ctrl_range
        return held_pose(model, start, idle if ranges is None else lambda _: ranges.mean(axis=1))
