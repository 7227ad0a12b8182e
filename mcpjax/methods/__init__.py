"""The methods that a run can combine. Each file owns one method's keys, checks and metrics."""

from mcpjax.config.schema import Config
from mcpjax.methods.basic import PlainPolicy, PPOMethod, SACMethod
from mcpjax.methods.evolution import EvolutionMethod
from mcpjax.methods.fine_tuning import FineTuning
from mcpjax.methods.hierarchy import Hierarchy
from mcpjax.methods.imitation import Imitation
from mcpjax.methods.instinct import InstinctMethod
from mcpjax.methods.recurrence import Recurrence
from mcpjax.methods.rewards import OwnObjective, VisitBonus
from mcpjax.methods.safety import CostLimit, Lagrangian, Penalty
from mcpjax.methods.scheme import Scheme
from mcpjax.methods.skills import Discovery
from mcpjax.methods.stack import OtherRuns
from mcpjax.methods.symmetry import Symmetry
from mcpjax.methods.transfer import TransferMethod

METHODS = (
    *(PlainPolicy, PPOMethod, SACMethod, Hierarchy, TransferMethod, Discovery),
    *(OwnObjective, VisitBonus, Penalty, Lagrangian, CostLimit, InstinctMethod),
    *(EvolutionMethod, FineTuning, Imitation, Recurrence, Symmetry),
)
"""Each builds on what those before it have done. Objectives change the reward in this order."""


def scheme_of(config: Config, sources: OtherRuns | None = None) -> Scheme:
    return Scheme(config, METHODS, sources or {})
