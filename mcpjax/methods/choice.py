"""The method that a config asks for."""

import functools

from jax.sharding import Mesh

from mcpjax.config.schema import Config
from mcpjax.methods.discovery import Discovery
from mcpjax.methods.flat import Flat
from mcpjax.methods.hierarchy import Hierarchy
from mcpjax.methods.instinct import Guarded
from mcpjax.methods.method import Method
from mcpjax.methods.sharded import Sharded
from mcpjax.policies.adapted import AdaptedAgent
from mcpjax.policies.agent import Agent
from mcpjax.policies.instinct import GuardedAgent
from mcpjax.policies.selector import HierarchyAgent
from mcpjax.tasks.task import Task


def make_method(config: Config, task: Task, agent: Agent, mesh: Mesh | None = None) -> Method:
    """With a mesh, its update is spread over those devices."""
    if config.evolves:
        # Evosax takes time to import.
        from mcpjax.methods.evolution import Evolution

        assert isinstance(agent, AdaptedAgent)
        return Evolution(config, task, agent, mesh)
    if config.learner_name == "sac":
        # Flashbax takes time to import.
        from mcpjax.methods.discovery_sac import SoftDiscovery

        return SoftDiscovery(config, task, agent)
    build = functools.partial(_with_ppo, task, agent)
    return build(config, None) if mesh is None else Sharded(build, config, mesh)


def _with_ppo(task: Task, agent: Agent, config: Config, axis_name: str | None) -> Method:
    if isinstance(agent, HierarchyAgent):
        return Hierarchy(config, task, agent, axis_name)
    if isinstance(agent, GuardedAgent):
        return Guarded(config, task, agent, axis_name)
    return (Discovery if config.discovers else Flat)(config, task, agent, axis_name)
