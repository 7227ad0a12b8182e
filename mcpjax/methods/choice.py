"""The method that a config asks for."""

from mcpjax.config.schema import Config
from mcpjax.methods.discovery import Discovery
from mcpjax.methods.flat import Flat
from mcpjax.methods.hierarchy import Hierarchy
from mcpjax.methods.instinct import Guarded
from mcpjax.methods.method import Method
from mcpjax.policies.adapted import AdaptedAgent
from mcpjax.policies.agent import Agent
from mcpjax.policies.instinct import GuardedAgent
from mcpjax.policies.selector import HierarchyAgent
from mcpjax.tasks.task import Task


def make_method(config: Config, task: Task, agent: Agent) -> Method:
    if isinstance(agent, HierarchyAgent):
        return Hierarchy(config, task, agent)
    if config.evolves:
        # Evosax takes time to import.
        from mcpjax.methods.evolution import Evolution

        assert isinstance(agent, AdaptedAgent)
        return Evolution(config, task, agent)
    if isinstance(agent, GuardedAgent):
        return Guarded(config, task, agent)
    if config.learner_name == "sac":
        # Flashbax takes time to import.
        from mcpjax.methods.discovery_sac import SoftDiscovery

        return SoftDiscovery(config, task, agent)
    return (Discovery if config.discovers else Flat)(config, task, agent)
