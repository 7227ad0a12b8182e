"""A user's `Task`, as the trainer steps it."""

import copy
import dataclasses
import inspect
from typing import Any, Self

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from mcpjax.config.catalogue import CustomConfig
from mcpjax.digests import of_function
from mcpjax.errors import UsageError
from mcpjax.physics import hidden_state
from mcpjax.physics.choice import make_engine
from mcpjax.physics.convergence import solve_to_convergence
from mcpjax.physics.engine import APPLIED, Engine, Inputs, SensorData, over_substeps
from mcpjax.physics.identity import model_digest
from mcpjax.physics.kinematics import Kinematics
from mcpjax.spaces import Group, Spaces
from mcpjax.tasks.custom.audit import audit
from mcpjax.tasks.custom.calls import ARRAYS, PRIVILEGED, Calls
from mcpjax.tasks.custom.definition import Task
from mcpjax.tasks.custom.derived import FORCES, Robot
from mcpjax.tasks.custom.description import code_digests, control_ends, sensors_read
from mcpjax.tasks.custom.model import control_ranges, shared_model
from mcpjax.tasks.custom.record import CustomState, as_state, at_rest, fields_of
from mcpjax.tasks.custom.scoring import Scoring
from mcpjax.tasks.custom.simulated import simulated_model
from mcpjax.tasks.custom.spelling import check_spelling
from mcpjax.tasks.custom.starts import POOL, first_data, read_starts
from mcpjax.tasks.custom.state import State
from mcpjax.tasks.custom.variants import Variants
from mcpjax.tasks.faults import is_calm, is_usable, usable
from mcpjax.tasks.home import Pose, held_pose, usual_start
from mcpjax.tasks.pools import Pool
from mcpjax.tasks.task import Plane, Simulation, TimeStep, View


@dataclasses.dataclass
class _Findings:
    """What takes a compilation to find out about a task that has passed its audit."""

    ctrl_range: Any
    home: Pose | None = None


_FINDINGS: dict[tuple[type, bytes, str], _Findings] = {}
"""By a class and the digests of its model and its trace. Training builds a task several times."""


class CustomTask:
    def __init__(self, config: CustomConfig, engine: str, pool: Pool = Pool.TRAINING) -> None:
        self._pool = pool
        self.definition, self._owner = config.definition, config.definition.__name__
        self.episode_steps, self._has_cost = config.episode_steps, config.has_cost
        task = _instance(config)
        self.model = shared_model(task)
        digest = model_digest(self.model)
        self._study(task, digest)
        if isinstance(task.model, mujoco.MjModel) and model_digest(task.model) != digest:
            raise UsageError(
                f"{self._owner} changes self.model, to no effect. Edit the MJCF, or use "
                "randomize_model."
            )
        self.control_step = float(config.substeps * self.model.opt.timestep)
        self._actuations = config.substeps if task.actuate_each_substep is True else 1
        self._build_physics(task, engine, config.substeps // self._actuations)

    @property
    def hides_progress(self) -> bool:
        """Whether evaluations see only the first level of a curriculum, and so cannot rank."""
        return bool(self._shapes["persistent"]) and not self.calls.defines("rank_scores")

    def in_training(self) -> Self:
        """The same task, whose first episodes begin with no progress."""
        task = copy.copy(self)
        if self._rest.progress is not None:
            task._rest = self._rest._replace(progress=jnp.float32(0))
        return task

    def reset(
        self, key: PRNGKeyArray, previous: CustomState | None = None
    ) -> tuple[CustomState, Float[Array, " obs"]]:
        if self._pools_starts:
            index = jax.random.randint(key, (), 0, POOL)
            state = self._start(self._keys[index], previous)
            if self._readings is not None:
                state = self._with_readings(state, self._readings[index])
        else:
            state = self._start(key, previous)
        if self._sensing:
            # A physics step's readings are of the state that it began in.
            _, readings = self._sensing.step(*self._inputs(state))
            state = self._with_readings(state, readings.sensordata)
        return self._observe(state, key)

    def step(
        self, state: CustomState, action: Float[Array, " action"], key: PRNGKeyArray
    ) -> tuple[CustomState, TimeStep]:
        if self._actuations == 1:
            after, readings = self._drive(state, action)
        else:
            after, each = jax.lax.scan(self._drive, state, jnp.tile(action, (self._actuations, 1)))
            readings = over_substeps(each)
        physics_held = ~readings.diverged & is_calm(after.physics) & is_usable(action)
        counts = physics_held | (after.blame.culprit > 0)
        after, outcome = self._judge(state, action, after._replace(action=action), key)
        faults = {
            f"{self._owner}.{method}": counts & failed
            for method, failed in after.blame.by_method().items()
            if self.calls.defines(method)
        }
        readings = readings._replace(diverged=readings.diverged | (after.blame.culprit > 0))
        return after, outcome._replace(**readings.flags, faults=faults)

    def locate(self, state: CustomState) -> Float[Array, " 2"]:
        return usable(self.calls.read("position", self.shown(state), (2,)))

    def view(self, state: CustomState) -> View:
        position = self.locate(state) if hasattr(self, "plane") else jnp.zeros(2)
        return View(state.physics, position, markers=self.calls.markers(self.shown(state)))

    def shown(self, state: CustomState) -> State:
        """As the user's methods see it."""
        return as_state(self._robot, fields_of(self._robot, state))

    @property
    def home(self) -> Pose:
        """The pose that episodes start around, unless an action of zero holds another keyframe."""
        if self._findings.home is None:
            self._findings.home = self._find_home()
        return self._findings.home

    def _find_home(self) -> Pose:
        model, start = self.model, first_data(self.model).qpos.copy()
        if self.calls.defines("start"):
            start = usual_start(model, lambda key: self._start(key).physics.qpos)
        if not (self.calls.defines("actuate") and (model.key_qpos != start).any()):
            return start

        @jax.jit
        def idle(pose: Pose) -> Array:
            state = self.shown(self._start(jax.random.PRNGKey(0)))
            state = state.replace(qpos=jnp.float32(pose), qvel=jnp.zeros(model.nv))
            return self.calls.actuate(state, jnp.zeros(model.nu))

        ranges = self.ctrl_range
        return held_pose(model, start, idle if ranges is None else lambda _: ranges.mean(axis=1))

    def digests(self) -> dict[str, str]:
        cell = self.plane.cell if hasattr(self, "plane") else None
        found = code_digests(self.calls, self._robot, self._shapes, cell) | self.scoring.digests()
        return found | ({"actuate_each_substep": "true"} if self._actuations > 1 else {})

    def _start(self, key: PRNGKeyArray, previous: CustomState | None = None) -> CustomState:
        rest = self._rest._replace(variant=self._robot.variants.draw(key))
        if previous is None:
            return self._changed_by("start", rest, key)
        rest = rest._replace(progress=previous.progress)
        if kept := previous.persistent:
            # What a blow-up has spoilt would otherwise spoil every later episode.
            first, sound = self._changed_by("start", rest, key), is_usable(*jax.tree.leaves(kept))
            kept = jax.tree.map(lambda x, new: jnp.where(sound, x, new), kept, first.persistent)
        return self._changed_by("start", rest._replace(persistent=kept), key)

    def _changed_by(self, method: str, state: CustomState, key: PRNGKeyArray) -> CustomState:
        changed = getattr(self.calls, method)(self.shown(state), key)
        arrays, blame = {name: getattr(changed, name) for name in ARRAYS}, state.blame
        applied = None if state.applied is None else changed.xfrc_applied
        if self.calls.defines(method):
            written = jax.tree.leaves((arrays, changed.ctrl, applied, changed.persistent))
            blame = blame.unless(is_usable(*written), method).after_writing(changed.extras, method)
        own = {name: getattr(changed, name) for name in ("extras", "persistent", "ctrl", "action")}
        physics = state.physics._replace(**arrays)
        return state._replace(physics=physics, applied=applied, blame=blame, **own)

    def _drive(self, state: CustomState, action: Array) -> tuple[CustomState, SensorData]:
        if self.calls.defines("actuate"):
            ctrl = self.calls.actuate(self.shown(state), action)
            sound = is_usable(ctrl) | ~(is_usable(action) & is_calm(state.physics))
            state = state._replace(blame=state.blame.unless(sound, "actuate"))
        else:
            low, high = self.ctrl_range.T
            ctrl = low + (high - low) * (action + 1) / 2
        state = state._replace(ctrl=ctrl)
        physics, readings = self._engine.step(*self._inputs(state))
        if physics.hidden is None:
            physics = physics._replace(hidden=state.physics.hidden)
        forces = readings.derived
        if "cfrc_ext" in forces and state.applied is not None:
            forces = forces | {"cfrc_ext": forces["cfrc_ext"].at[:, 3:].add(-state.applied[:, :3])}
        state = self._with_readings(state, readings.sensordata)
        return state._replace(physics=physics, forces=forces), readings

    def _inputs(self, state: CustomState) -> Inputs:
        physics = state.physics
        if not hidden_state.users(self._simulated.model):
            # If the state has a hidden part, that belongs to sensors which the task never reads.
            physics = physics._replace(hidden=None)
        applied = {} if state.applied is None else {APPLIED: state.applied}
        return Inputs(physics, state.ctrl, {**self._variants.overrides(state.variant), **applied})

    def _with_readings(self, state: CustomState, readings: Array) -> CustomState:
        return state._replace(sensordata=self._simulated.spread(readings, state.sensordata))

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
        if logged := self.calls.metrics(shown):
            blame = blame.unless(is_usable(*logged.values()), "log_metrics")
        ends = self.calls.read("terminated", shown)
        after = after._replace(blame=blame.unless(~jnp.isnan(ends), "terminated"))
        after, obs = self._observe(self._changed_by("update", after, key), key)
        return after, TimeStep(obs, reward, ends != 0, metrics | logged)

    def _observe(self, state: CustomState, key: PRNGKeyArray) -> tuple[CustomState, Array]:
        shown = self.shown(state)
        parts = self.calls.observe(shown)
        blame = state.blame.unless(is_usable(*parts.values()), "observe")
        privileged, obs = parts.pop(PRIVILEGED, None), jnp.concatenate(list(parts.values()))
        if self.calls.defines("noise_scales"):
            scales = self.calls.noise_scales(shown, parts)
            blame = blame.unless(is_usable(scales), "noise_scales")
            key = jax.random.fold_in(key, 2**31 + 1)
            obs += scales * jax.random.uniform(key, obs.shape, minval=-1, maxval=1)
        if hasattr(self, "plane"):
            blame = blame.unless(is_usable(self.calls.read("position", shown, (2,))), "position")
        return state._replace(blame=blame, privileged=privileged), obs

    def _study(self, task: Task, digest: bytes) -> None:
        """Find out what the user's code computes and reads, and refuse it if it has a mistake."""
        model = self.model
        ranges = control_ranges(model, self._owner, not task._defines("actuate"))
        vars(task).setdefault("model", model)
        self.calls = Calls(task)
        check_spelling(type(task))
        if task._defines("position"):
            self.plane = Plane(("x", "y"), (task.cell_size, task.cell_size), feature="xy")
        randomize = task.randomize_model if task._defines("randomize_model") else None
        variants = Variants(model, randomize, f"{self._owner}.randomize_model", self._pool)
        self._robot, self._rest = Robot(model, Kinematics(model), variants, set()), at_rest(model)
        self._keys = jax.random.split(jax.random.PRNGKey(self._pool.value), POOL)
        if (known_as := (self.definition, digest, self._trace())) not in _FINDINGS:
            audit(self.calls, self._robot, self._shapes)
            ends = control_ends(self.calls, self._robot, self._shapes) if ranges is None else ranges
            _FINDINGS[known_as] = _Findings(ends)
        self._findings = _FINDINGS[known_as]
        self.ctrl_range = self._findings.ctrl_range

    def _build_physics(self, task: Task, engine: str, substeps: int) -> None:
        read = sensors_read(self.calls, self._robot, self._shapes)
        self._simulated = simulated_model(task, self.model, read)
        model = solve_to_convergence(self._simulated.model, engine)
        self._variants = self._robot.variants.of_simulated(self._simulated)
        self._variants.make_room_in(model)

        def make(substeps: int) -> Engine:
            return make_engine(engine, model, substeps, task.max_contacts, tuple(self._rest.forces))

        self._engine = make(substeps)
        self.simulation = Simulation(self._engine, self._inputs)
        self.resets_with_physics = self._starts_vary and bool(read)
        self._sensing, self._readings = make(1) if self.resets_with_physics else None, None
        # The starts do not depend on which sensors are read, so that stored runs keep theirs.
        self._pools_starts = bool(self.model.nsensor) and not self._starts_vary
        if self._pools_starts and read:
            starts = jax.device_get(jax.jit(jax.vmap(self._start))(self._keys))
            self._readings = read_starts(model, self._variants, starts, self._owner)

    def _trace(self) -> str:
        """Call every method to see what the task uses, and return a digest of what they compute."""
        sizes, metrics, reads = dict[str, int](), list[str](), self._robot.reads
        starts_vary = False

        def call_all(key: PRNGKeyArray, action: Array) -> Any:
            nonlocal starts_vary
            # A start may be constant, and a later state never is.
            state = jax.lax.optimization_barrier(self._start(key))
            results: list[Any] = [self._start(key, state)] if state.persistent else []
            starts_vary = bool(state.persistent) or "progress" in reads
            if self.calls.defines("actuate"):
                results.append(self.calls.actuate(self.shown(state), action))
            results.append(self._judge(state, action, state, key))
            sizes.update({k: len(x) for k, x in self.calls.observe(self.shown(state)).items()})
            metrics.extend(self.calls.metrics(self.shown(state)))
            self.calls.markers(self.shown(state))
            return results

        model, rest = self.model, self._rest
        digest = of_function(call_all, self._keys[0], rest.action)
        self._rest = rest._replace(
            forces={name: rest.forces[name] for name in FORCES if name in reads},
            applied=rest.applied if self.calls.pushes else None,
            progress=rest.progress if "progress" in reads else None,
        )
        self._shapes = jax.eval_shape(
            lambda k: fields_of(self._robot, self._start(k)), self._keys[0]
        )
        self.remembers = starts_vary or "progress" in reads
        self._starts_vary = starts_vary
        self.privileged_size, self.scoring = sizes.pop(PRIVILEGED, 0), Scoring(self.calls, metrics)
        groups = tuple(Group(name, size, goal=name == "goal") for name, size in sizes.items())
        self.spaces = Spaces(groups, (-1.0,) * model.nu, (1.0,) * model.nu)
        return digest


def _instance(config: CustomConfig) -> Task:
    """Make the user's task. Its `__init__` sees the settings, and is given those that it takes."""
    definition, settings = config.definition, dataclasses.asdict(config)
    task: Task = definition.__new__(definition)
    vars(task).update(settings)
    taken = inspect.signature(definition.__init__).parameters.keys() & settings.keys()
    definition.__init__(task, **{name: settings[name] for name in taken})
    for name, value in settings.items():
        if name != "name" and not _is_same(getattr(task, name), value):
            raise UsageError(
                f"{definition.__name__}.__init__ changes the setting {name}, which the run records "
                f"as {value!r}. Set it in the body of the class, or use another attribute."
            )
    return task


def _is_same(kept: Any, setting: Any) -> bool:
    """A setting may have been turned into an array, whose floats are shorter."""
    try:
        return np.shape(kept) == np.shape(setting) and np.allclose(kept, setting, 1e-6, 0, True)
    except (TypeError, ValueError):
        return bool(np.array_equal(kept, setting))
