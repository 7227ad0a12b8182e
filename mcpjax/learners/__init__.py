"""What improves a layer's weights from its experience."""

from mcpjax.learners.imitation import Imitation
from mcpjax.learners.learner import Learner
from mcpjax.learners.ppo import PPO
from mcpjax.learners.sac import SAC

LEARNERS: dict[str, type[Learner]] = {"ppo": PPO, "sac": SAC, "imitation": Imitation}
