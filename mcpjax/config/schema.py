"""Every setting. A field is a TOML key and a flag, and its docstring is the flag's help.

Tuned values belong in the recipes. If you change a default, give `runs/upgrade.py` the old one.
"""

from dataclasses import dataclass, field
from typing import Literal

from mcpjax.config.catalogue import TaskConfig
from mcpjax.config.sections import (
    DiscoveryConfig,
    EvolutionConfig,
    ImitationConfig,
    SACConfig,
    SafetyConfig,
)
from mcpjax.config.values import Count, Fraction, Natural, NonNegative, Positive, Seed

EngineName = Literal["auto", "vector", "native", "mjx", "warp"]
SINGLE_SOURCES = ("init", "skills", "instinct", "teacher")
"""The settings that name one other run. `primitives` names several."""


@dataclass(frozen=True)
class PolicyConfig:
    """Settings of the policy and value networks."""

    kind: str = "mcp"
    """The type of policy network: mlp (a plain network), mcp (a gate that combines Gaussian
    primitives), or the name of your own mcpjax.Network."""
    hidden: tuple[Count, ...] = (64, 64)
    """The widths of the hidden layers of an MLP, or of each encoder of an MCP."""
    primitives: Count = 8
    """The number of primitives that an MCP combines."""
    head_size: Count = 64
    """In an MCP, the width of each primitive's hidden layer and of the gate's last hidden layer."""
    value_hidden: tuple[Count, ...] = (64, 64)
    """The widths of the hidden layers of the value network, or of SAC's Q-functions."""
    activation: Literal["tanh", "relu", "elu", "silu"] = "tanh"
    """The activation function of every hidden layer."""
    initial_std: Positive = 0.5
    """The standard deviation of the untrained policy's actions. It is approximate for an MCP."""
    single_log_std: bool = False
    """Give an MCP one learned log-std vector that does not depend on the state, in place of the
    variance that it composes from its primitives."""
    explore: Literal["actions", "weights"] = "actions"
    """How a gate over frozen primitives explores: actions samples the composed action, and weights
    adds noise to the gate's logits."""
    new_primitive: bool = False
    """Train one new primitive beside the frozen ones. Unlike them, it sees the goal. No primitive
    is added if policy.explore is weights."""
    observes: tuple[str, ...] = ()
    """The observation groups that the networks read, in addition to any goal. An empty list means
    all groups."""
    privileged: bool = False
    """Let the policy read the task's privileged observation, which otherwise only critics see. Use
    this to train a teacher for distillation."""
    gru_size: Natural = 0
    """The number of units in a GRU, which makes the policy recurrent. The networks read the GRU's
    state beside the observation. 0 means no GRU."""
    squash: bool = False
    """Make an MLP's standard deviation depend on the state, and bound its actions with tanh. SAC
    always does this."""

    @property
    def adds_primitive(self) -> bool:
        """Whether a new primitive trains. Under noise on the gate's logits it gets no gradient."""
        return self.new_primitive and self.explore == "actions"


@dataclass(frozen=True)
class PPOConfig:
    """Settings of proximal policy optimisation (PPO), the default learner."""

    envs: Count = 128
    """The number of parallel environments."""
    rollout_steps: Count = 32
    """The number of steps that each environment takes for one update."""
    epochs: Count = 4
    """The number of passes over each rollout."""
    minibatches: Count = 4
    """The number of minibatches in each epoch. It must divide ppo.envs x ppo.rollout_steps."""
    learning_rate: Positive = 1e-3
    """The initial learning rate."""
    optimizer: Literal["adam", "muon"] = "adam"
    """The optimiser. Muon orthogonalises the updates of the hidden layers' weight matrices, and
    leaves the other parameters to Adam."""
    schedule: Literal["anneal", "exponential", "constant", "adaptive"] = "anneal"
    """The learning rate schedule: anneal decays linearly, exponential decays exponentially,
    constant does not decay, and adaptive adjusts the learning rate to reach ppo.target_kl."""
    final_rate_fraction: Fraction = 0.1
    """The final learning rate of a decaying schedule, as a fraction of ppo.learning_rate."""
    target_kl: Positive = 0.01
    """The KL divergence per update that the adaptive schedule aims for."""
    gamma: Fraction = 0.99
    """The discount factor per control step."""
    gae_lambda: Fraction = 0.95
    """The lambda of generalised advantage estimation (GAE), which trades bias for variance."""
    clip: Positive = 0.2
    """PPO's clip range: how far the probability ratio may move from 1 before it is clipped."""
    entropy_bonus: NonNegative = 0.0
    """The initial weight of the policy's entropy in the objective (the entropy coefficient)."""
    final_entropy_fraction: Fraction = 1.0
    """The final entropy bonus, as a fraction of ppo.entropy_bonus. The bonus decays linearly."""
    target_std: NonNegative = 0.0
    """A target for a Gaussian policy's standard deviation. The entropy bonus is raised while the
    policy is below the target, and lowered while it is above. 0 turns this off."""
    value_weight: NonNegative = 0.5
    """The weight of the value loss."""
    max_grad_norm: Positive = 1.0
    """Gradients are clipped to this global norm."""

    @property
    def batch_size(self) -> int:
        return self.envs * self.rollout_steps

    @property
    def tunables(self) -> dict[str, float]:
        """The floats that are arguments of the update. One that turns a part off is not."""
        off = {"final_entropy_fraction": 1, "target_std": 0}
        return {k: x for k, x in vars(self).items() if isinstance(x, float) and x != off.get(k)}


@dataclass(frozen=True)
class NormalizeConfig:
    """Settings for normalising observations and rewards, and for the observation history."""

    observations: bool = True
    """Standardise observations by their running mean and variance."""
    rewards: bool = True
    """Divide rewards by the running standard deviation of the discounted return."""
    clip: NonNegative = 10.0
    """Clip normalised observations and rewards to plus or minus this value. 0 turns this off."""
    warmup_steps: Natural = 0
    """The number of steps of random actions that initialise the running statistics before the first
    update. They count towards the run's steps."""
    frames: Count = 1
    """The length of the observation history: how many of the latest observations the networks see
    at once."""
    history_groups: tuple[str, ...] = ()
    """The observation groups that the observation history keeps. An empty list means all groups."""


@dataclass(frozen=True)
class EvalConfig:
    """Settings of the deterministic evaluations during training, which select the best policy."""

    every: Natural = 500_000
    """The number of steps between evaluations. The last update is evaluated too. 0 turns all
    evaluations off."""
    episodes: Count = 16
    """The number of episodes in each evaluation."""


@dataclass(frozen=True)
class LogConfig:
    """Settings for logging and saving. None of them changes what the policy learns."""

    progress: bool = True
    """Show a progress bar, or plain lines of progress if the output is not a terminal."""
    tensorboard: bool = True
    """Write TensorBoard events."""
    checkpoint_seconds: NonNegative = 60.0
    """The number of seconds between checkpoints. 0 saves a checkpoint after every update."""
    policy_every: Natural = 0
    """The number of steps between snapshots of the policy, which are saved as policies/STEP.npz. 0
    turns them off."""
    video_every: Natural = 0
    """The number of steps between videos of the policy, which go to media/. 0 turns them off."""
    gates_every: Natural = 0
    """The number of steps between plots of an MCP's gate weights, which go to media/. 0 turns them
    off."""
    wandb_project: str = ""
    """Also log to this Weights & Biases project."""


@dataclass(frozen=True)
class Config:
    """All settings of a run."""

    name: str = "run"
    """The run's name, which is also its default folder under runs/. A recipe or a config file
    supplies its own name."""
    steps: Count = 1_000_000
    """The number of control steps to train for, summed over all environments and rounded up to
    whole updates."""
    seed: Seed = 0
    """The random seed of the initial weights, the environments and the exploration noise."""
    engine: EngineName = "auto"
    """The physics engine. auto picks the fastest engine that agrees with MuJoCo C on the model."""
    devices: Natural = 0
    """The largest number of devices to spread the environments over. 0 sets no limit."""
    preset: Literal["auto", "cpu", "accelerator"] = "auto"
    """Which of the recipe's two sets of tuned values to use. auto picks accelerator if JAX has a
    GPU or TPU and the engine is not native, and cpu otherwise."""
    precision: Literal["highest", "high", "default"] = "highest"
    """The precision of the networks' matrix products on a GPU or TPU. All other computations use
    highest."""
    init: str = ""
    """A run to fine-tune. Training starts from that run's best policy, and by default updates all
    of its weights."""
    primitives: tuple[str, ...] = ()
    """The runs that supply frozen primitives for a new gate: one MCP run, one run of skill
    discovery, or several MLP runs."""
    skills: str = ""
    """A run whose frozen policy is controlled by a new high-level policy, the selector. Give a run
    of skill discovery, or any run whose policy takes a goal."""
    commands: bool = False
    """Whether the selector outputs goals for the frozen policy instead of choosing a skill. This is
    set automatically from the run that the setting skills names."""
    skill_steps: Count = 10
    """The number of control steps for which each of a selector's choices is held."""
    instinct: str = ""
    """A run whose instinct guards this run's policy. An instinct is a network that can override
    unsafe actions. It stays frozen unless the setting trains names it."""
    teacher: str = ""
    """A run whose policy is the teacher. The imitation settings say whether to imitate the teacher
    (distillation), to start episodes from its states, or both."""
    trains: tuple[str, ...] = ()
    """The parts that learn: any of policy, selector, skills, gate, primitives and instinct. By
    default only the policy learns."""
    learner: Literal["ppo", "sac"] = "ppo"
    """The algorithm that trains the policy. Each algorithm has its own section of settings."""
    objective: str = ""
    """The name of your own mcpjax.Objective, which changes the reward that the policy learns
    from."""
    visit_bonus: NonNegative = 0.0
    """Count-based exploration: adds visit_bonus / sqrt(N) to the reward of each decision, where N
    counts the visits so far to the cell that holds the task's position."""
    symmetry: Literal["auto", "on", "off"] = "auto"
    """Symmetry augmentation: PPO also learns from the mirror image of each step. auto turns it on
    if the task and the method support it."""
    task: TaskConfig = field(default_factory=TaskConfig)
    policy: PolicyConfig = field(default_factory=PolicyConfig)
    ppo: PPOConfig = field(default_factory=PPOConfig)
    discovery: DiscoveryConfig = field(default_factory=DiscoveryConfig)
    sac: SACConfig = field(default_factory=SACConfig)
    imitation: ImitationConfig = field(default_factory=ImitationConfig)
    safety: SafetyConfig = field(default_factory=SafetyConfig)
    evolution: EvolutionConfig = field(default_factory=EvolutionConfig)
    normalize: NormalizeConfig = field(default_factory=NormalizeConfig)
    eval: EvalConfig = field(default_factory=EvalConfig)
    log: LogConfig = field(default_factory=LogConfig)

    @property
    def physics(self) -> str:
        """`engine`, unless the task has its own."""
        return self.task.engine or self.engine
