"""What every run has: a policy, and PPO or SAC to train it."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Sequence

from mcpjax.agents.agent import Agent
from mcpjax.agents.policy import PolicyLayer
from mcpjax.config.schema import Config, PolicyConfig
from mcpjax.config.settings import Settings
from mcpjax.errors import UsageError
from mcpjax.extensions import NETWORKS, require_imported
from mcpjax.learning.learner import Assignment, Learner, Phase
from mcpjax.learning.ppo import PPO
from mcpjax.learning.sac import SAC
from mcpjax.learning.trainer import Course
from mcpjax.methods.scheme import PARTS, Method, Need, Requirement, Scheme, Uses, first_given
from mcpjax.methods.stack import Stack
from mcpjax.spaces import PRIVILEGED

COPIES_OF_WEIGHTS = 8
"""Themselves, a gradient and Adam's two moments, as named arrays and as one vector."""


class PlainPolicy(Method):
    """One layer that gives actions. Other methods replace it, or put layers around it."""

    def check(self) -> None:
        config, policy, scheme = self.config, self.config.policy, self.scheme
        require_imported("policy.kind", policy.kind, NETWORKS)
        for name in ("hidden", "value_hidden"):
            if not getattr(policy, name):
                raise UsageError(f"policy.{name} needs at least one layer width, such as 64 64.")
        if policy.squash and policy.kind != "mlp":
            raise UsageError(
                f"policy.squash works only with an mlp, but policy.kind is {policy.kind}."
            )
        if config.log.gates_every:
            require_gate("log.gates_every", policy)
        if config.steps < scheme.steps_per_update:
            name, batch = config.learner, scheme.batch
            factors = {f"{name}.envs": batch.envs, f"{name}.rollout_steps": batch.rollout_steps}
            if (held := scheme.steps_per_update // batch.batch_size) > 1:
                factors["skill_steps"] = held
            raise UsageError(
                f"steps ({config.steps}) is less than one update of {' x '.join(factors)} "
                f"({' x '.join(map(str, factors.values()))}). Raise steps to at least "
                f"{scheme.steps_per_update}, or lower one of those factors."
            )
        if config.steps <= scheme.warm_up_steps:
            raise UsageError(
                f"normalize.warmup_steps ({scheme.warm_up_steps}, rounded to whole rollouts) "
                f"leaves none of the {config.steps} steps for training. Lower it, or raise steps."
            )
        if config.normalize.warmup_steps and scheme.top not in scheme.trained:
            raise UsageError(
                f"A warm-up initialises the observation normaliser of the {scheme.top}, but the "
                f"{scheme.top} does not train in this run. Give --normalize.warmup-steps 0."
            )

    def requires(self, explicit: Settings) -> Iterable[Requirement]:
        config, trained, top = self.config, self.scheme.trained, self.scheme.top
        if config.policy.explore == "weights" and not config.primitives:
            raise UsageError("policy.explore weights needs frozen primitives: give --primitives.")
        new_parts = ("gate",) if config.primitives else PARTS
        untrained = set(new_parts) - set(trained.get(top) or new_parts)
        # A guard that meets only random proposals has no use for a trained policy.
        is_bypassed = not self.scheme.trains_policy and config.safety.random_action_fraction == 1
        if (top not in trained or untrained) and not (config.init or is_bypassed):
            raise UsageError(
                f"trains leaves out the {min(untrained, default=top)}, which would stay untrained. "
                "Add it to --trains, or give --init RUN to load it from that run."
            )
        return ()

    def uses(self) -> Uses:
        is_mcp = self.config.policy.kind == "mcp"
        return {
            "policy.primitives policy.head_size policy.single_log_std": (is_mcp, "an MCP"),
            "normalize.history_groups": (
                self.config.normalize.frames > 1,
                "an observation history (normalize.frames above 1)",
            ),
            "safety.turn_updates": (len(self.scheme.trained) > 1, "layers that take turns"),
        }

    def build(self, stack: Stack) -> None:
        config, spaces = self.config, stack.task
        if config.policy.privileged and not spaces.is_privileged:
            raise UsageError(
                "policy.privileged needs a task that observes a group called 'privileged'."
            )
        if wanted := set(config.policy.observes):
            wanted |= {PRIVILEGED} if config.policy.privileged else set()
            names = [group.name for group in spaces.groups]
            if missing := sorted(wanted - set(names)):
                raise UsageError(
                    f"policy.observes lists '{missing[0]}', but the task's observation has only "
                    f"{', '.join(names)}."
                    + " To observe the privileged group, give --policy.privileged."
                    * (missing[0] == PRIVILEGED)
                )
            kept = tuple(group for group in spaces.groups if group.goal or group.name in wanted)
            if all(group.goal for group in kept):
                raise UsageError("policy.observes must list at least one group that is not a goal.")
            spaces = dataclasses.replace(spaces, groups=kept)
        read = [group.name for group in spaces.groups]
        for name in sorted(set(config.normalize.history_groups) - set(read)):
            raise UsageError(
                f"normalize.history_groups lists '{name}', but the policy observes only "
                f"{', '.join(read)}."
            )
        stack.layers["policy"] = PolicyLayer(
            policy=config.policy, normalize=config.normalize, spaces=spaces
        )

    def memory(self, agent: Agent, needs: dict[str, Need]) -> None:
        config, policy = self.config, self.config.policy
        keys = "policy.hidden" + ", policy.primitives or policy.head_size" * (policy.kind == "mcp")
        keys += " or normalize.frames" * (config.normalize.frames > 1)
        weights = sum(map(math.prod, agent.shapes.values()))
        needs["policy"] = Need("The policy's network", COPIES_OF_WEIGHTS * weights, keys)
        needs["critic"] = network_need(
            "The value network", agent, policy.value_hidden, "policy.value_hidden"
        )
        if config.eval.every:
            episodes, steps = self.scheme.eval_episodes, config.task.episode_steps
            what = f"Evaluating eval.episodes ({episodes}) of task.episode_steps ({steps})"
            needs["evaluation"] = Need(what, episodes * _units(agent), "eval.episodes", episodes)
        # A rollout holds observations three times: raw, next and standardised.
        per_step = 3 * agent.top.inputs.obs_size + agent.spaces.action_size + 16
        name, envs, steps = config.learner, self.scheme.batch.envs, self.scheme.batch.rollout_steps
        what = f"{name}.envs x {name}.rollout_steps ({envs} x {steps})"
        needs["rollout"] = Need(what, envs * steps * per_step, f"{name}.envs", envs)


class PPOMethod(Method):
    title, keys = "PPO", "ppo. normalize.rewards"

    @classmethod
    def is_used(cls, config: Config) -> bool:
        return config.learner == "ppo"

    def check(self) -> None:
        ppo = self.config.ppo
        if ppo.schedule == "exponential" and not ppo.final_rate_fraction:
            raise UsageError(
                "ppo.schedule exponential never reaches 0. Give a ppo.final_rate_fraction above 0."
            )
        batch = ppo.batch_size
        if batch % ppo.minibatches:
            divisors = [n for n in range(1, min(batch, 4096) + 1) if batch % n == 0]
            nearest = sorted(sorted(divisors, key=lambda n: abs(n - ppo.minibatches))[:3])
            raise UsageError(
                f"ppo.minibatches ({ppo.minibatches}) must divide ppo.envs x ppo.rollout_steps "
                f"({ppo.envs} x {ppo.rollout_steps} = {batch}). The nearest valid values are: "
                f"{', '.join(map(str, nearest))}."
            )

    def uses(self) -> Uses:
        schedule = self.config.ppo.schedule
        return {
            "ppo.target_std ppo.final_entropy_fraction": (
                self.config.ppo.entropy_bonus,
                "a ppo.entropy_bonus above 0",
            ),
            "ppo.target_kl": (schedule == "adaptive", "ppo.schedule adaptive"),
            "ppo.final_rate_fraction": (
                schedule in ("anneal", "exponential"),
                "ppo.schedule anneal or exponential",
            ),
        }

    def plan(self, course: Course) -> None:
        _add_phases(self.scheme, course, functools.partial(PPO, self.config.ppo))

    def divides_among(self, devices: int) -> str:
        if not self.scheme.is_reusable:
            # An evolution spreads its members, and not their environments.
            return ""
        ppo = self.config.ppo
        holds = [
            self.config.safety.hold_steps
            for name in self.scheme.guards
            if name in self.scheme.trained
        ]
        decisions = [ppo.batch_size, *(self.scheme.steps_per_update // hold for hold in holds)]
        if ppo.envs % devices or any(x // devices % ppo.minibatches for x in decisions):
            return "ppo.envs and each minibatch must divide evenly among them"
        return ""

    def memory(self, agent: Agent, needs: dict[str, Need]) -> None:
        ppo, rollout = self.config.ppo, needs["rollout"]
        per_step = 2 * max(self.config.policy.value_hidden) + 2 * _units(agent) / ppo.minibatches
        needs["rollout"] = rollout._replace(numbers=rollout.numbers + ppo.batch_size * per_step)
        shuffled = 2 * ppo.epochs * ppo.batch_size * (ppo.minibatches > 1)
        needs["shuffles"] = Need(f"ppo.epochs ({ppo.epochs})", shuffled, "ppo.epochs", ppo.epochs)


class SACMethod(Method):
    title, keys = "SAC", "sac."

    def __init__(self, scheme: Scheme) -> None:
        super().__init__(scheme)
        scheme.batch = self.config.sac

    @classmethod
    def is_used(cls, config: Config) -> bool:
        return config.learner == "sac"

    def check(self) -> None:
        config, sac, scheme = self.config, self.config.sac, self.scheme
        if sac.buffer_size < sac.batch_size:
            raise UsageError(
                f"sac.buffer_size ({sac.buffer_size}) must hold one update of sac.envs x "
                f"sac.rollout_steps ({sac.envs} x {sac.rollout_steps} = {sac.batch_size})."
            )
        if sac.buffer_size < sac.replay_batch:
            raise UsageError(
                f"sac.replay_batch ({sac.replay_batch}) must not be more than "
                f"sac.buffer_size ({sac.buffer_size})."
            )
        rivals: dict[str, object] = {"skills": config.skills, "primitives": config.primitives}
        rivals[f"policy.kind {config.policy.kind}"] = config.policy.kind != "mlp"
        rivals["an instinct that trains"] = scheme.guards & scheme.trained.keys()
        if rival := first_given(rivals):
            raise UsageError(
                f"SAC can train only a single MLP policy, but this run has {rival}. "
                "Give --learner ppo."
            )

    def requires(self, explicit: Settings) -> Iterable[Requirement]:
        for source in self.scheme.sources.get("init", ()):
            if not source.config().policy.squash:
                raise UsageError(
                    f"SAC cannot start from {source.name}, which was trained without "
                    "policy.squash. Give a run that was trained with it."
                )
        yield {"policy.squash": True}, "SAC"

    def plan(self, course: Course) -> None:
        _add_phases(self.scheme, course, functools.partial(SAC, self.config.sac))

    def divides_among(self, devices: int) -> str:
        return "SAC keeps its replay buffer on one device"

    def memory(self, agent: Agent, needs: dict[str, Need]) -> None:
        sac, row = self.config.sac, 2 * agent.top.inputs.obs_size + agent.spaces.action_size
        size, draws = sac.buffer_size, sac.gradient_steps
        needs["twin"] = needs["critic"]
        needs["buffer"] = Need(f"sac.buffer_size ({size})", size * row, "sac.buffer_size", size)
        what = f"sac.gradient_steps x sac.replay_batch ({draws} x {sac.replay_batch})"
        needs["replay"] = Need(
            what, sac.replay_batch * (draws * row + 2 * _units(agent)), "sac.gradient_steps", draws
        )


def require_gate(key: str, policy: PolicyConfig) -> None:
    if policy.kind != "mcp":
        raise UsageError(
            f"{key} needs a gate, but policy.kind is {policy.kind}. "
            "Start from an MCP recipe, such as ant-transfer, or give --policy.kind mcp."
        )


def network_need(what: str, agent: Agent, widths: Sequence[int], setting: str) -> Need:
    """Return the memory of a network of those widths over the first layer's inputs."""
    pairs = itertools.pairwise((agent.top.inputs.obs_size, *widths))
    return Need(what, COPIES_OF_WEIGHTS * sum(rows * columns for rows, columns in pairs), setting)


def _add_phases(scheme: Scheme, course: Course, learner: Callable[[Assignment], Learner]) -> None:
    """Skills that stay frozen under a selector have no phase."""
    for name in scheme.layers:
        if name in (scheme.top, *scheme.guards, *scheme.trained):
            course.phases[name] = Phase(
                name, learner, name in scheme.trained, scheme.trained.get(name, ())
            )


def _units(agent: Agent) -> int:
    return sum(math.prod(shape) for name, shape in agent.shapes.items() if name.endswith("bias"))
