"""Evolving a policy, and its instinct, to adapt to any goal in one PPO update."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import jax
from jax.sharding import Mesh

from mcpjax.agents.agent import AdaptedAgent, Agent
from mcpjax.agents.dense import Weights
from mcpjax.agents.instinct import Instinct
from mcpjax.agents.player import Player
from mcpjax.config.schema import Config
from mcpjax.config.settings import Settings
from mcpjax.errors import UsageError
from mcpjax.learning.evolution import Evolution, InnerLoop
from mcpjax.learning.trainer import Course, Updater
from mcpjax.methods.safety import require_cost
from mcpjax.methods.scheme import Measure, Method, Need, Requirement, Scheme, Uses, first_given
from mcpjax.methods.stack import Stack
from mcpjax.task.episodes import episode_keys

_RIVALS = "primitives skills init instinct trains objective visit_bonus teacher"
_REQUIRED: Settings = {
    # A member is its weights alone, and statistics would move under it after its one update.
    "normalize.observations": False,
    "normalize.rewards": False,
    "normalize.frames": 1,
    "policy.kind": "mlp",
}


class EvolutionMethod(Method):
    title, keys = "an evolution", "evolution."

    def __init__(self, scheme: Scheme) -> None:
        super().__init__(scheme)
        scheme.is_reusable = False

    @classmethod
    def is_used(cls, config: Config) -> bool:
        return config.evolution.algorithm != "none"

    def steps_per_update(self, steps: int) -> int:
        """The population and its best member explore, and then play an episode, for each goal."""
        task = self.config.task
        return (
            (self.config.evolution.population + 1) * task.goal_count * (steps + task.episode_steps)
        )

    def check(self) -> None:
        config, evolution, safety = self.config, self.config.evolution, self.config.safety
        if evolution.algorithm == "es" and evolution.population % 2:
            raise UsageError(
                f"evolution.population ({evolution.population}) must be even, since es samples its "
                f"members in mirrored pairs. Give {evolution.population + 1}."
            )
        require_cost("evolution.algorithm", config.task)
        rivals = {key: getattr(config, key) for key in _RIVALS.split()}
        rivals |= {
            "discovery.objective": self.scheme.skills,
            "learner sac": config.learner == "sac",
        }
        rivals |= {"imitation.script": config.imitation.script, "safety.penalty": safety.penalty}
        rivals["safety.method lagrangian"] = safety.method == "lagrangian"
        if rival := first_given(rivals):
            raise UsageError(f"Give either evolution.algorithm or {rival}, but not both.")
        if not config.task.goal_count:
            raise UsageError(
                f"Evolution needs a task with numbered goals, such as navigation, but "
                f"{config.task.name} has none."
            )
        if config.steps < self.scheme.steps_per_update:
            raise UsageError(
                f"steps ({config.steps}) is less than one generation. Raise steps to at least "
                f"{self.scheme.steps_per_update}, or lower evolution.population or ppo.envs."
            )

    def requires(self, explicit: Settings) -> Iterable[Requirement]:
        yield _REQUIRED, "evolution"

    def uses(self) -> Uses:
        algorithm = self.config.evolution.algorithm
        schedules = "ppo.schedule ppo.final_rate_fraction ppo.final_entropy_fraction ppo.target_kl"
        return {
            schedules: (False, "a run of many PPO updates"),
            "evolution.learning_rate": (algorithm == "es", "evolution.algorithm es"),
            "evolution.elite_share": (algorithm == "ga", "evolution.algorithm ga"),
        }

    def build(self, stack: Stack) -> None:
        policy = stack.layers["policy"]
        stack.layers["policy"] = dataclasses.replace(policy, spaces=policy.spaces.without_goal())
        if isinstance(instinct := stack.layers.get("instinct"), Instinct):
            stack.layers["instinct"] = dataclasses.replace(instinct, evolved=True)
        stack.finish = lambda task, layers: AdaptedAgent(task, Agent(task.without_goal(), layers))

    def plan(self, course: Course) -> None:
        goals = [group.size for group in course.env.spaces.groups if group.goal]
        if not course.env.takes_goal or goals != [self.config.task.goal_count]:
            raise UsageError(
                f"Evolution needs {self.config.task.name} to define set_goal, and to observe one "
                "goal group, which is a one-hot of the size goal_count."
            )
        if course.env.context.shared:
            raise UsageError(
                f"{self.config.task.name} has shared state, which evolution does not update. "
                "Remove initial_shared from the task, or train it with PPO or SAC."
            )

    def memory(self, agent: Agent, needs: dict[str, Need]) -> None:
        population, goals = self.config.evolution.population, self.config.task.goal_count
        for name in ("policy", "critic"):
            what, numbers, setting, _ = needs[name]
            needs[name] = Need(
                what, numbers * population * goals, f"{setting} or evolution.population"
            )
        rollout = needs["rollout"]._replace(numbers=needs["rollout"].numbers * population * goals)
        if population > self.config.ppo.envs:
            rollout = Need(
                f"evolution.population ({population})",
                rollout.numbers,
                "evolution.population",
                population,
            )
        needs["rollout"] = rollout

    def updater(self, course: Course, mesh: Mesh | None) -> Updater:
        return Evolution(self.config.evolution, course, mesh)

    def measure(self, player: Player, episodes: int, skill: Any) -> Measure:
        """The stored policies play as any agent does. The evolved weights also adapt anew."""
        assert isinstance(player.agent, AdaptedAgent)
        inner = InnerLoop(self.config.evolution, self.config.ppo, player.env, player.agent)
        adapt = jax.jit(jax.vmap(inner.adapt, in_axes=(None, 0, None)))

        def metrics(params: Weights, seed: int, *_: Any) -> dict[str, float]:
            with player.computing():
                given = (
                    inner.genome_in(params),
                    episode_keys(seed, episodes),
                    player.env.context.arrays,
                )
                results = jax.device_get(adapt(*given))
            found = {f"worst_{k}_mean": x.max(axis=1) for k, x in results.stats.totals.items()}
            found |= {
                "fitness_mean": results.fitness,
                "exploration_cost_mean": results.exploration_cost.sum(axis=1),
            }
            return {name: float(x.mean()) for name, x in found.items()}

        return Measure(metrics)

    def rank(self, scores: Mapping[str, float], rank: float) -> float:
        return scores["fitness_mean"]
