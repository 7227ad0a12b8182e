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
    """The networks."""

    kind: str = "mcp"
    """A plain network, mlp; a gate over Gaussian primitives, mcp; or your own mcpjax.Network."""
    hidden: tuple[Count, ...] = (64, 64)
    """Layer widths of the MLP, or of each of MCP's encoders."""
    primitives: Count = 8
    """How many primitives MCP composes."""
    head_size: Count = 64
    """Width of the hidden layer of each primitive, and of the gate's last one."""
    value_hidden: tuple[Count, ...] = (64, 64)
    """Layer widths of the value network."""
    activation: Literal["tanh", "relu", "elu", "silu"] = "tanh"
    """The nonlinearity of every hidden layer."""
    initial_std: Positive = 0.5
    """Standard deviation of the untrained policy's samples; for MCP, roughly."""
    single_log_std: bool = False
    """Give MCP one learned log-std, whatever the state, in place of the composed variance."""
    explore: Literal["actions", "weights"] = "actions"
    """Over frozen primitives: sample the composed action, or add noise to the gate's logits."""
    new_primitive: bool = False
    """Beside frozen primitives, train one more that sees the goal too. Not with explore weights."""
    observes: tuple[str, ...] = ()
    """The groups of the observation that the networks read, besides any goal. None given: all."""
    privileged: bool = False
    """Let the policy read the task's privileged observation too, as a teacher may."""
    gru_size: Natural = 0
    """The units of a GRU, whose state the networks read beside the observation. 0 for none."""
    squash: bool = False
    """Give an MLP a std that depends on the state, and bound it with tanh. SAC always does."""

    @property
    def adds_primitive(self) -> bool:
        """Noise in weight space would give it no gradient."""
        return self.new_primitive and self.explore == "actions"


@dataclass(frozen=True)
class PPOConfig:
    """The learner."""

    envs: Count = 128
    """Environments stepped together."""
    rollout_steps: Count = 32
    """Steps of each environment in one update."""
    epochs: Count = 4
    """Passes over each rollout."""
    minibatches: Count = 4
    """Gradient steps in each pass. Must divide envs x rollout_steps."""
    learning_rate: Positive = 1e-3
    """The optimiser's step size at the start."""
    optimizer: Literal["adam", "muon"] = "adam"
    """Muon orthogonalises the steps of hidden layers' kernels, and leaves the rest to Adam."""
    schedule: Literal["anneal", "exponential", "constant", "adaptive"] = "anneal"
    """Lower the rate over the run, linearly or by a factor; hold it; or steer it to target_kl."""
    final_rate_fraction: Fraction = 0.1
    """Where annealing ends, as a share of learning_rate."""
    target_kl: Positive = 0.01
    """The KL divergence per update that the adaptive schedule aims for."""
    gamma: Fraction = 0.99
    """The discount per control step."""
    gae_lambda: Fraction = 0.95
    """The bias-variance trade of the advantage estimate."""
    clip: Positive = 0.2
    """How far the probability ratio may move from 1 and still be rewarded."""
    entropy_bonus: NonNegative = 0.0
    """Weight of the policy's entropy in the objective, at the start."""
    final_entropy_fraction: Fraction = 1.0
    """Lower that weight linearly over the run, to this share of it."""
    target_std: NonNegative = 0.0
    """Raise that weight while a Gaussian policy's std is below this, and lower it above. 0: off."""
    value_weight: NonNegative = 0.5
    """Weight of the value loss."""
    max_grad_norm: Positive = 1.0
    """Gradients are scaled down to this global norm."""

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
    """How observations and rewards are prepared for the networks."""

    observations: bool = True
    """Standardise observations by their running mean and variance."""
    rewards: bool = True
    """Divide rewards by the running standard deviation of the discounted return."""
    clip: NonNegative = 10.0
    """Normalised observations and rewards are clipped to plus or minus this. 0 for never."""
    warmup_steps: Natural = 0
    """Steps of random actions that start the statistics. They count towards steps."""
    frames: Count = 1
    """The observation history: how many of the latest observations the networks see at once."""
    history_groups: tuple[str, ...] = ()
    """The groups that the observation history keeps. By default it keeps all of them."""


@dataclass(frozen=True)
class EvalConfig:
    """Deterministic evaluation during training, which chooses the best policy."""

    every: Natural = 500_000
    """Steps between evaluations; the last update is evaluated too. 0 turns them off."""
    episodes: Count = 16
    """Episodes in each evaluation."""


@dataclass(frozen=True)
class LogConfig:
    """What is shown and saved. None of it changes the result."""

    progress: bool = True
    """Show a progress bar, or plain lines when not on a terminal."""
    tensorboard: bool = True
    """Write TensorBoard events."""
    checkpoint_seconds: NonNegative = 60.0
    """Seconds between checkpoints. 0 saves after every update."""
    policy_every: Natural = 0
    """Steps between policies that are kept under their step's number. 0 for none."""
    video_every: Natural = 0
    """Steps between videos of the policy, in media/. 0 for none."""
    gates_every: Natural = 0
    """Steps between plots of an MCP's gate weights, in media/. 0 for none."""
    wandb_project: str = ""
    """Also log to this Weights & Biases project."""


@dataclass(frozen=True)
class Config:
    """The run."""

    name: str = "run"
    """A label, and the default folder under runs/. Recipes and files give their own name."""
    steps: Count = 1_000_000
    """Simulator control steps to train for, rounded up to whole updates."""
    seed: Seed = 0
    """Seeds the weights, the environments and the exploration."""
    engine: EngineName = "auto"
    """The physics engine. auto takes the fastest one that agrees with MuJoCo C on the model."""
    devices: Natural = 0
    """The most devices to spread the environments over. 0 for all that JAX has."""
    preset: Literal["auto", "cpu", "accelerator"] = "auto"
    """Which of the recipe's two tunings to start from; auto goes by the device."""
    precision: Literal["highest", "high", "default"] = "highest"
    """Precision of the networks' matrix products on an accelerator. All else uses highest."""
    init: str = ""
    """A run to fine-tune: start from its best policy, and train all of it."""
    primitives: tuple[str, ...] = ()
    """An MCP run, a run of skills, or several MLP runs: the primitives under a new gate."""
    skills: str = ""
    """A run to freeze under a selector: one of skill discovery, or any policy that has a goal."""
    commands: bool = False
    """Whether the selector gives that policy its goals. It follows from that run."""
    skill_steps: Count = 10
    """For how many control steps a selector's choice holds."""
    instinct: str = ""
    """A run whose instinct guards this one's policy. It is frozen, unless trains names it."""
    teacher: str = ""
    """A run to imitate, or to start episodes from. The section imitation says how."""
    trains: tuple[str, ...] = ()
    """What learns, if not just the policy: policy, selector, skills, gate, primitives, instinct."""
    learner: Literal["ppo", "sac"] = "ppo"
    """The algorithm that trains the policy. Each has its own section of settings."""
    objective: str = ""
    """Your own mcpjax.Objective, which changes the reward that the policy learns from."""
    visit_bonus: NonNegative = 0.0
    """A reward for each decision, divided by the root of the visits to its cell so far."""
    symmetry: Literal["auto", "on", "off"] = "auto"
    """PPO also learns from mirrored steps. auto does so if the task and the method allow it."""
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
