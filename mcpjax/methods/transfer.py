"""A new gate over the primitives of other runs (Peng et al. 2019)."""

from collections.abc import Iterable

from mcpjax.agents.policy import Transfer
from mcpjax.config.settings import Settings
from mcpjax.errors import UsageError
from mcpjax.methods.basic import require_gate
from mcpjax.methods.scheme import (
    Method,
    Requirement,
    Scheme,
    Uses,
    first_given,
    policy_stage_keys,
    scheme_of_source,
)
from mcpjax.methods.stack import OtherRun, Stack


class TransferMethod(Method):
    title, source = "a new gate that explores in actions", "primitives"
    keys = "policy.new_primitive"

    @classmethod
    def stage_keys(cls, scheme: Scheme, recipe: str) -> tuple[str, ...] | None:
        return policy_stage_keys(scheme.config)

    def check(self) -> None:
        config = self.config
        if rival := first_given(
            {"skills": config.skills, "discovery.objective": self.scheme.skills}
        ):
            raise UsageError(f"Give either primitives or {rival}, but not both.")
        require_gate("primitives", config.policy)
        if (
            "primitives" in self.scheme.trained.get("policy", ())
            and config.policy.explore == "weights"
        ):
            raise UsageError(
                "With policy.explore weights, no gradient reaches the primitives, so they cannot "
                "train. Give --policy.explore actions."
            )

    def requires(self, explicit: Settings) -> Iterable[Requirement]:
        configs = [source.config() for source in self.sources]
        reason = f"starting from {self.sources[0].name}"
        count = sum(map(self._primitives_of, self.sources))
        if count == 1:
            raise UsageError(
                f"--primitives {self.sources[0].name} has one primitive, so a gate has nothing "
                "to mix. Give an MCP run, or two or more MLP runs. To fine-tune it, use --init."
            )
        if len(kept := {theirs.normalize.history_groups for theirs in configs}) > 1:
            raise UsageError("Give --primitives runs that have the same normalize.history_groups.")
        frames = {theirs.normalize.frames for theirs in configs}
        if len(frames) > 1:
            raise UsageError(
                f"The runs given as --primitives stack {' and '.join(map(str, sorted(frames)))} "
                "frames. Give runs that have the same normalize.frames."
            )
        if "policy.single_log_std" not in explicit and not self.config.init:
            # Variances that never set the exploration are not fit to set it now.
            yield {"policy.single_log_std": any(x.policy.single_log_std for x in configs)}, reason
        yield {"policy.primitives": count, "normalize.frames": frames.pop()}, reason
        yield {"normalize.history_groups": kept.pop()}, reason

    def uses(self) -> Uses:
        return {self.keys: (self.config.policy.explore == "actions", self.title)}

    def build(self, stack: Stack) -> None:
        plain, borrowed = stack.layers["policy"], stack.borrow(self.sources)
        needed = {group for x in borrowed for group in x.spaces.groups if not group.goal}
        if missing := sorted(group.name for group in needed if not plain.spaces.columns(group)):
            raise UsageError(
                f"policy.observes leaves out '{missing[0]}', which the primitives read."
            )
        stack.layers["policy"] = Transfer(
            policy=plain.policy,
            normalize=plain.normalize,
            spaces=plain.spaces,
            sources=tuple(borrowed),
        )

    def _primitives_of(self, source: OtherRun) -> int:
        theirs = scheme_of_source(self, source)
        if theirs.top != theirs.driver or not theirs.is_reusable:
            raise UsageError(
                f"--primitives {source.name} holds a selector or was evolved. Give a run of a "
                "plain policy, or of skills."
            )
        if (policy := theirs.config.policy).squash:
            raise UsageError(
                f"--primitives {source.name} has policy.squash, so its actions are not Gaussian "
                "and cannot be composed. Give a run without it."
            )
        if policy.gru_size and not theirs.config.primitives:
            raise UsageError(
                f"--primitives {source.name} has a GRU, and frozen primitives keep no state. Give "
                "a run without one. To train its gate alone, give --init RUN --trains gate."
            )
        if policy.kind == "mcp":
            return policy.primitives
        return theirs.skills.count if theirs.skills else 1
