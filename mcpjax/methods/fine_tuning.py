"""Going on from another run's policy, which `init` names. Skills become their best one."""

from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from mcpjax import hardware
from mcpjax.agents.agent import Agent
from mcpjax.agents.dense import Weights, forward
from mcpjax.agents.layer import Layer
from mcpjax.agents.networks import FIRST_LAYER
from mcpjax.agents.normalization import OBSERVATIONS
from mcpjax.agents.player import Player
from mcpjax.config.settings import Settings, settings_of
from mcpjax.errors import UsageError
from mcpjax.extensions import SHIPPED_NETWORKS
from mcpjax.methods.scheme import (
    Method,
    Requirement,
    Scheme,
    Uses,
    policy_stage_keys,
    scheme_of_source,
)
from mcpjax.methods.stack import Stack
from mcpjax.task.engines import make_environment
from mcpjax.task.environment import Pool

EPISODES_PER_SKILL = 4
_NETWORK = ("kind", "hidden", "primitives", "head_size", "value_hidden", "activation")
_TAKEN_FROM_INIT = (
    *(f"policy.{name}" for name in (*_NETWORK, "single_log_std", "squash", "observes")),
    *("policy.new_primitive", "policy.privileged", "policy.gru_size"),
    *(f"normalize.{name}" for name in ("observations", "frames", "history_groups")),
)
_OF_ANOTHER_REWARD = ("instinct/", "objective/", "penalty", "visits")
"""What `init` does not hand on."""


class FineTuning(Method):
    source = "init"

    @classmethod
    def stage_keys(cls, scheme: Scheme, recipe: str) -> tuple[str, ...] | None:
        if (keys := policy_stage_keys(scheme.config)) and scheme.skills:
            raise UsageError(
                f"With discovery.objective, {recipe} would not train on the task's reward. Give "
                "that flag to the recipe that it starts from, and then give the resulting run here "
                "as --init."
            )
        return keys

    def inherits(self) -> Iterable[Requirement]:
        """A policy that stays frozen comes with the skills or primitives under it."""
        config, scheme, theirs = self.config, self.scheme, self.scheme.of(self.sources[0].config())
        if (
            scheme.top in scheme.trained
            or not theirs.is_reusable
            or (scheme.skills and not theirs.skills)
        ):
            return
        taken, stored = ["policy.kind", "policy.explore"], settings_of(theirs.config)
        taken += ["skill_steps", "commands"] if theirs.config.skills else []
        taken += [key for key in stored if key.startswith("discovery.") and scheme.skills]
        lent = (key for key in ("skills", "primitives") if stored[key] and not getattr(config, key))
        needed = {key: stored[key] for key in taken} | dict.fromkeys(lent, config.init)
        yield needed, f"the frozen policy of {config.init}"

    def requires(self, explicit: Settings) -> Iterable[Requirement]:
        config, scheme, name = self.config, self.scheme, self.sources[0].name
        theirs = scheme_of_source(self, self.sources[0])
        if not theirs.is_reusable:
            raise UsageError(
                f"--init {name} was evolved, so it holds a policy for each goal and no single "
                "policy to train further."
            )
        if (kind := theirs.config.policy.kind) != config.policy.kind:
            raise UsageError(
                f"--init {name} holds an {kind} policy, but this run trains an "
                f"{config.policy.kind}. Give --policy.kind {kind}, or start from an {kind} recipe."
            )
        if theirs.config.primitives and not config.primitives:
            raise UsageError(
                f"--init {name} is a gate over frozen primitives. To train that gate further, "
                f"add --primitives {name}. To fine-tune primitives, give the run they came from."
            )
        if theirs.config.skills and not config.skills:
            raise UsageError(
                f"--init {name} is a selector over frozen skills. To train that selector "
                f"further, add --skills {name}. To fine-tune a skill, give its own run."
            )
        if scheme.top != theirs.top or (scheme.skills and not theirs.skills):
            what = "skills" if scheme.skills else "a selector"
            raise UsageError(
                f"This run trains {what}, but --init {name} holds another kind of policy."
            )
        taken = [
            *_TAKEN_FROM_INIT,
            *(("discovery.skills", "discovery.dimensions") if scheme.skills else ()),
        ]
        # Only a network that goes on learning can adapt to another clip.
        if "normalize.clip" not in explicit or scheme.top not in scheme.trained:
            taken.append("normalize.clip")
        yield {key: settings_of(theirs.config)[key] for key in taken}, f"starting from {name}"

    def uses(self) -> Uses:
        is_used = self.scheme.guards & self.scheme.trained.keys()
        return {"policy.initial_std": (is_used, "a new Gaussian policy")}

    def build(self, stack: Stack) -> None:
        name, stored, agent = self.sources[0].name, self.sources[0].policy(), stack.agent
        try:
            stored.agent.spaces.check_fits(agent.spaces)
        except UsageError as error:
            instead = "--skills" if stored.agent.skills else "--primitives"
            raise UsageError(
                f"--init {name} does not fit this task. {error} "
                f"Where only the goal differs, use {instead}."
            ) from None
        # Skills that go on learning start with new values and a new discriminator.
        anew = stored.agent.skills and (not agent.skills or "policy" in self.scheme.trained)
        names = stored.agent.shapes if anew else stored.params
        params = {k: stored.params[k] for k in names if not k.startswith(_OF_ANOTHER_REWARD)}
        if stored.agent.skills and not agent.skills:
            theirs = stored.agent.without_instinct()
            skill = self._best_skill(theirs, params, stack.announce)
            params = with_skill_fixed(theirs, params, skill, agent.top)
            stack.notes["init"] = {"skill": skill}
        for key, shape in agent.top.network.shapes.items():
            if key in params and params[key].shape != shape:
                raise UsageError(
                    f"--init {name} has {key} of shape {params[key].shape}, but this run needs "
                    f"{shape}. Both runs must have the same number of primitives or skills."
                )
        stack.given = params | stack.given

    def _best_skill(
        self, agent: Agent, params: Weights, announce: Callable[[str], None] | None
    ) -> int:
        """Return the skill with the highest deterministic return on the reference model."""
        if agent.top.policy.kind not in SHIPPED_NETWORKS:
            raise UsageError(
                f"One skill of {self.sources[0].name} cannot be made into a policy of its own, "
                f"since its network is {agent.top.policy.kind}. Give it as --skills or "
                "--primitives."
            )
        if not announce:
            return 0
        with jax.default_device(hardware.cpu()):
            env = make_environment(self.config.task.reference(), "native", Pool.VALIDATION)
        skills = np.arange(agent.skills).repeat(EPISODES_PER_SKILL)
        stats, _ = Player(agent, env).play(params, self.config.seed, len(skills), skill=skills)
        returns = stats.total_reward.reshape(agent.skills, -1).mean(axis=1)
        announce(
            f"Fine-tuning skill {returns.argmax()}, the best for this task, with a return of "
            f"{returns.max():,.1f}."
        )
        return int(returns.argmax())


def with_skill_fixed(agent: Agent, params: Weights, skill: int, policy: Layer) -> Weights:
    """Arrays with which `policy` acts as that skill does. It starts with no weight on the goal.

    A constant input only adds to the bias of the layer that it enters.
    """
    assert agent.skill_space
    theirs, command, fixed = agent.top, agent.skill_space.vectors[skill], dict(params)
    seen = theirs.inputs.obs_size - len(command)
    has_goal = seen == policy.inputs.obs_size
    rows = np.arange(seen) if has_goal else np.flatnonzero(~policy.inputs.is_goal)

    def widened(array: Array, blank: float) -> Any:
        wide = np.full((policy.inputs.obs_size, *array.shape[1:]), blank, np.float32)
        wide[rows] = array[:seen]
        return wide

    for name, blank in ((f"{OBSERVATIONS}/mean", 0), (f"{OBSERVATIONS}/var", 1)):
        fixed[name] = widened(params[name], blank)
    if theirs.policy.kind == "mlp":
        kernel, bias = (f"{FIRST_LAYER}/{name}" for name in ("kernel", "bias"))
        fixed[bias] = params[bias] + command @ params[kernel][seen:]
        return fixed | {kernel: widened(params[kernel], 0)}
    # The gate's encoder of the skill gives way to a new one of the goal.
    encoded = np.asarray(
        forward(theirs.network.network.gate.goal, params, jnp.asarray(command[None]))[0]
    )
    kernel, bias = "gate/hidden/0/kernel", "gate/hidden/0/bias"
    of_state, of_skill = np.split(params[kernel], 2)
    fixed[bias] = params[bias] + encoded @ of_skill
    fixed[kernel] = np.vstack([of_state, 0 * of_skill])[: policy.network.shapes[kernel][0]]  # type: ignore[assignment]
    return {name: x for name, x in fixed.items() if not name.startswith("gate/goal/")}
