"""The method that a config asks for."""

from jax.sharding import Mesh

from mcpjax.agents.agent import AdaptedAgent, Agent
from mcpjax.config.schema import Config
from mcpjax.tasks.task import Task
from mcpjax.training.method import Method
from mcpjax.training.sharding import Sharded
from mcpjax.training.trainer import Trainer


def make_method(config: Config, task: Task, agent: Agent, mesh: Mesh | None = None) -> Method:
    """With a mesh, its update is spread over those devices."""
    if isinstance(agent, AdaptedAgent):
        # Evosax takes time to import.
        from mcpjax.training.evolution import Evolution

        return Evolution(config, task, agent, mesh)
    if mesh is None:
        return Trainer(config, task, agent)
    updates = config.updates
    return Sharded(lambda share, axis: Trainer(share, task, agent, axis, updates), config, mesh)
