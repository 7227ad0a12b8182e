"""The method that a config asks for."""

from jax.sharding import Mesh

from mcpjax.agents.agent import AdaptedAgent, Agent
from mcpjax.config.schema import Config
from mcpjax.tasks.task import Task
from mcpjax.tasks.traits import in_training
from mcpjax.teachers.advice import Advice
from mcpjax.teachers.starts import with_demonstrated_starts
from mcpjax.training.method import Method
from mcpjax.training.sharding import Sharded
from mcpjax.training.trainer import Trainer


def make_method(
    config: Config, task: Task, agent: Agent, mesh: Mesh | None = None, advice: Advice | None = None
) -> Method:
    """With a mesh, its update is spread over those devices."""
    if isinstance(agent, AdaptedAgent):
        # Evosax takes time to import.
        from mcpjax.training.evolution import Evolution

        return Evolution(config, task, agent, mesh)
    if advice and config.imitation.starts:
        task = with_demonstrated_starts(in_training(task), advice, config.imitation)

    def trainer(share: Config, axis_name: str | None) -> Trainer:
        return Trainer(share, task, agent, axis_name, config, advice)

    return trainer(config, None) if mesh is None else Sharded(trainer, config, mesh)
