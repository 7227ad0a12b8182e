"""The method that a config asks for."""

import functools

from jax.sharding import Mesh

from mcpjax.agents.adapted import AdaptedAgent
from mcpjax.agents.agent import Agent
from mcpjax.agents.instinct import GuardedAgent
from mcpjax.agents.selector import HierarchyAgent
from mcpjax.config.schema import Config
from mcpjax.tasks.task import Task
from mcpjax.training.discovery import Discovery
from mcpjax.training.flat import Flat
from mcpjax.training.hierarchy import Hierarchy
from mcpjax.training.instinct import Guarded
from mcpjax.training.method import Method
from mcpjax.training.sharding import Sharded


def make_method(config: Config, task: Task, agent: Agent, mesh: Mesh | None = None) -> Method:
    """With a mesh, its update is spread over those devices."""
    if config.evolves:
        # Evosax takes time to import.
        from mcpjax.training.evolution import Evolution

        assert isinstance(agent, AdaptedAgent)
        return Evolution(config, task, agent, mesh)
    if config.learner_name == "sac":
        # Flashbax takes time to import.
        from mcpjax.training.discovery_sac import SoftDiscovery

        return SoftDiscovery(config, task, agent)
    build = functools.partial(_with_ppo, task, agent)
    return build(config, None) if mesh is None else Sharded(build, config, mesh)


def _with_ppo(task: Task, agent: Agent, config: Config, axis_name: str | None) -> Method:
    if isinstance(agent, HierarchyAgent):
        return Hierarchy(config, task, agent, axis_name)
    if isinstance(agent, GuardedAgent):
        return Guarded(config, task, agent, axis_name)
    return (Discovery if config.discovers else Flat)(config, task, agent, axis_name)
