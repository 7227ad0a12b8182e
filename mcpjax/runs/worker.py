"""What every process but the first does. It is sent all that it needs, and uses no folder."""

import io
import json
from typing import Any

import jax
import numpy as np

from mcpjax.agents.agent import Agent, agent_from_spec, blank_arrays
from mcpjax.caches import use_compile_cache
from mcpjax.config.schema import Config
from mcpjax.config.settings import apply, settings_of
from mcpjax.errors import TrainingError
from mcpjax.lanes.selftest import instruction_set
from mcpjax.learning.trainer import TrainingState
from mcpjax.methods import scheme_of
from mcpjax.runs import distributed
from mcpjax.runs.distributed import Order
from mcpjax.runs.program import CompiledUpdate, choose_mesh, compile_update
from mcpjax.signals import deferred_signals
from mcpjax.task.engines import make_environment


def brief_workers(config: Config, engine: str, agent: Agent, states: TrainingState) -> None:
    """Have them start the same program as the first process is about to."""
    if distributed.joined():
        content = io.BytesIO()
        about = {"settings": settings_of(config), "engine": engine, "agent": agent.spec}
        about["vectors"] = _vectors()
        np.savez(content, json.dumps(about), *jax.tree.leaves(states))
        distributed.tell(Order.START, len(content.getvalue()))
        distributed.broadcast(content.getvalue())


def follow() -> None:
    use_compile_cache()
    with deferred_signals() as signals:
        while True:
            match distributed.listen(signals[0] if signals else 0):
                case Order.START, size:
                    program = _program(distributed.broadcast(bytes(size)))
                case Order.UPDATE, updates_left:
                    program.update(updates_left)
                case Order.FETCH, _:
                    program.state(0)
                case Order.GIVE_UP, _ if not signals:
                    raise TrainingError("Process 0 has stopped, and its output says why.")
                case _:
                    return


def _program(briefing: bytes) -> CompiledUpdate:
    with np.load(io.BytesIO(briefing), allow_pickle=False) as archive:
        text, *leaves = archive.values()
    about: dict[str, Any] = json.loads(str(text))
    if about["vectors"] != _vectors():
        raise TrainingError(
            f"Process 0 has {about['vectors']} and this process has {_vectors()}. Hosts that train "
            "on their CPUs need the same vector instructions."
        )
    config, agent = apply(Config(), about["settings"]), agent_from_spec(about["agent"])
    scheme = scheme_of(config)
    mesh = choose_mesh(scheme, about["engine"], say=lambda message: None)
    course = scheme.course(make_environment(config.task, about["engine"]), agent)
    updater, arrays = scheme.updater(course, mesh), course.arrays()
    like = jax.eval_shape(updater.init, jax.random.PRNGKey(0), blank_arrays(agent), arrays)
    batch = arrays, len(leaves[0]), mesh
    compilation = compile_update(updater, like, *batch, about["engine"], config.precision)
    program = CompiledUpdate(compilation, *batch)
    program.start(jax.tree.unflatten(jax.tree.structure(like), leaves))
    return program


def _vectors() -> str:
    """What a program's generated code is for. Programs that differ would wait for ever."""
    return instruction_set() if jax.default_backend() == "cpu" else ""
