"""The settings as `train` takes them, for editors. `python -m docs.generate` writes this."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal, TypedDict

from mcpjax.task.definition import Task

Number = float | str
Text = str | PathLike[str]


class PolicyKeywords(TypedDict, total=False):
    kind: Text
    """The type of policy network: mlp (a plain network), mcp (a gate that combines Gaussian
    primitives), or the name of your own mcpjax.Network."""
    hidden: Sequence[Number] | Number
    """The widths of the hidden layers of an MLP, or of each encoder of an MCP."""
    primitives: Number
    """The number of primitives that an MCP combines."""
    head_size: Number
    """In an MCP, the width of each primitive's hidden layer and of the gate's last hidden layer."""
    value_hidden: Sequence[Number] | Number
    """The widths of the hidden layers of the value network, or of SAC's Q-functions."""
    activation: Literal["tanh", "relu", "elu", "silu"]
    """The activation function of every hidden layer."""
    initial_std: Number
    """The standard deviation of the untrained policy's actions. It is approximate for an MCP."""
    single_log_std: bool
    """Give an MCP one learned log-std vector that does not depend on the state, in place of the
    variance that it composes from its primitives."""
    explore: Literal["actions", "weights"]
    """How a gate over frozen primitives explores: actions samples the composed action, and weights
    adds noise to the gate's logits."""
    new_primitive: bool
    """Train one new primitive beside the frozen ones. Unlike them, it sees the goal. No primitive
    is added if policy.explore is weights."""
    observes: Sequence[Text] | Text
    """The observation groups that the networks read, in addition to any goal. An empty list means
    all groups."""
    privileged: bool
    """Let the policy read the task's privileged observation, which otherwise only critics see. Use
    this to train a teacher for distillation."""
    gru_size: Number
    """The number of units in a GRU, which makes the policy recurrent. The networks read the GRU's
    state beside the observation. 0 means no GRU."""
    squash: bool
    """Make an MLP's standard deviation depend on the state, and bound its actions with tanh. SAC
    always does this."""


class PpoKeywords(TypedDict, total=False):
    envs: Number
    """The number of parallel environments."""
    rollout_steps: Number
    """The number of steps that each environment takes for one update."""
    epochs: Number
    """The number of passes over each rollout."""
    minibatches: Number
    """The number of minibatches in each epoch. It must divide ppo.envs x ppo.rollout_steps."""
    learning_rate: Number
    """The initial learning rate."""
    optimizer: Literal["adam", "muon"]
    """The optimiser. Muon orthogonalises the updates of the hidden layers' weight matrices, and
    leaves the other parameters to Adam."""
    schedule: Literal["anneal", "exponential", "constant", "adaptive"]
    """The learning rate schedule: anneal decays linearly, exponential decays exponentially,
    constant does not decay, and adaptive adjusts the learning rate to reach ppo.target_kl."""
    final_rate_fraction: Number
    """The final learning rate of a decaying schedule, as a fraction of ppo.learning_rate."""
    target_kl: Number
    """The KL divergence per update that the adaptive schedule aims for."""
    gamma: Number
    """The discount factor per control step."""
    gae_lambda: Number
    """The lambda of generalised advantage estimation (GAE), which trades bias for variance."""
    clip: Number
    """PPO's clip range: how far the probability ratio may move from 1 before it is clipped."""
    entropy_bonus: Number
    """The initial weight of the policy's entropy in the objective (the entropy coefficient)."""
    final_entropy_fraction: Number
    """The final entropy bonus, as a fraction of ppo.entropy_bonus. The bonus decays linearly."""
    target_std: Number
    """A target for a Gaussian policy's standard deviation. The entropy bonus is raised while the
    policy is below the target, and lowered while it is above. 0 turns this off."""
    value_weight: Number
    """The weight of the value loss."""
    max_grad_norm: Number
    """Gradients are clipped to this global norm."""


class DiscoveryKeywords(TypedDict, total=False):
    objective: Literal["none", "mi", "metra", "masks", "teacher"]
    """How skills are learnt: mi by mutual information (DIAYN), metra by METRA, masks by feature
    masks, and teacher by imitating a script. none trains on the task's reward instead."""
    skills: Number
    """The number of skills to learn. For continuous skills, it is the number of fixed directions
    that evaluations and plots use."""
    dimensions: Number
    """For metra: make the skills continuous, so that a skill is any direction in this many
    dimensions. 0 keeps them discrete."""
    features: Sequence[Text] | Text
    """The features in which the skills should differ, such as xy or velocity[0:2]. An empty list
    means the whole state."""
    unit: Number
    """Divide the features by this fixed number. With 0, they are standardised by their running
    statistics instead."""
    fall_penalty: Number
    """The penalty that is subtracted from a skill's reward when its episode ends in a failure."""
    novelty: Number
    """The weight of a bonus for states that are far from the other states in the batch. The bonus
    spreads the skills out."""
    redraw_steps: Number
    """The mean number of steps after which a new skill is drawn within an episode. 0 keeps one
    skill for the whole episode. This does not apply to the objective mi."""
    discriminator: Literal["mlp", "linear", "separable", "concat", "lipschitz"]
    """For mi: the architecture of the discriminator, which predicts the skill from a state."""
    bound: Literal["ba", "interpolated", "nce", "tuba", "nwj"]
    """For mi: the lower bound on the mutual information that the skills maximise."""
    alpha: Number
    """For the interpolated bound: the mixing weight. 1 gives the bound nce, and 0 gives tuba."""
    hidden: Sequence[Number] | Number
    """The widths of the hidden layers of the discriminator, or of METRA's encoder."""
    learning_rate: Number
    """The learning rate of the discriminator, or of METRA's encoder."""
    directions: Literal["axes", "circle"]
    """For metra: axes gives each skill its own axis of the latent space, and circle spreads the
    skills' directions evenly round a plane."""
    masks: Literal["sliding_window", "random_window", "named"]
    """For masks: how features are assigned to skills. Each skill gets an evenly spaced window, a
    random window, or its entry of discovery.named_masks."""
    window: Number
    """For masks: the number of consecutive features in a window."""
    named_masks: Sequence[Text] | Text
    """For named masks: one entry for each skill, which joins that skill's features with +, such as
    xy+velocity[2]."""
    action_change_weight: Number
    """For masks: the weight of a reward for how much the action changes in a step. A positive
    weight rewards jerky motion, and a negative weight penalises it."""


class SacKeywords(TypedDict, total=False):
    envs: Number
    """The number of parallel environments."""
    rollout_steps: Number
    """The number of steps that each environment takes for one update."""
    gradient_steps: Number
    """The number of gradient steps in one update."""
    replay_batch: Number
    """The batch size: how many transitions each gradient step samples from the replay buffer."""
    buffer_size: Number
    """The capacity of the replay buffer, in transitions. Checkpoints include the whole buffer."""
    learning_rate: Number
    """The learning rate of the policy, the Q-functions and the temperature."""
    gamma: Number
    """The discount factor per control step."""
    tau: Number
    """The Polyak coefficient: how far the target Q-functions move towards the trained ones in each
    gradient step."""
    temperature: Number
    """The weight of the policy's entropy. With sac.tune_temperature, this is its initial value."""
    tune_temperature: bool
    """Tune the temperature automatically, towards an entropy of -1 for each action dimension."""


class ImitationKeywords(TypedDict, total=False):
    script: Text
    """The name of a scripted teacher: your own mcpjax.Teacher, or arm for the arm's tasks."""
    steps: Number
    """The number of steps at the start of the run in which the policy imitates the teacher. PPO
    trains the policy for the remaining steps."""
    learning_rate: Number
    """The initial learning rate during imitation. It decays linearly to 0."""
    starts: Number
    """The fraction of training episodes that start from a state in one of the teacher's
    episodes."""
    horizon: Number
    """Draw the start states of imitation.starts from only this many steps at the beginning of the
    teacher's episodes. 0 uses the whole episodes."""


class SafetyKeywords(TypedDict, total=False):
    method: Literal["penalty", "lagrangian", "instinct"]
    """How the cost is kept low: penalty subtracts a fixed penalty, lagrangian uses PPO-Lagrangian,
    and instinct adds a second network that can override the policy."""
    penalty: Number
    """The reward that the policy loses for each unit of cost. For lagrangian, this is the initial
    value of the Lagrange multiplier."""
    cost_limit: Number
    """The allowed cost of an episode. The Lagrangian aims at this limit, and the best policy is
    selected among those that stay within it."""
    penalty_rate: Number
    """For lagrangian: the learning rate of the multiplier. An update changes the multiplier by this
    much for each unit of episode cost above the limit."""
    guards: Literal["action", "skill"]
    """What an instinct may override: action is the robot's action, and skill is the command or the
    continuous skill that a selector outputs."""
    turn_updates: Number
    """The number of updates in each layer's turn, when several layers take turns to train."""
    instinct_penalty: Number
    """The reward that the instinct loses for each unit of cost."""
    takeover_penalty: Number
    """The penalty on interventions: the reward that the instinct loses for a step in which it fully
    replaces the policy's action."""
    random_action_fraction: Number
    """The fraction of environments in which the policy acts at random while the instinct trains."""
    hold_steps: Number
    """The number of control steps for which each of the instinct's samples is held while it
    trains."""


class EvolutionKeywords(TypedDict, total=False):
    algorithm: Literal["none", "es", "ga"]
    """The evolutionary algorithm: es is an evolution strategy with mirrored sampling, ga is a
    genetic algorithm, and none turns evolution off."""
    population: Number
    """The number of individuals in each generation."""
    mutation_std: Number
    """The standard deviation of the noise that a mutation adds to every weight."""
    learning_rate: Number
    """For es: the learning rate with which Adam updates the population's mean."""
    half_life: Number
    """The number of generations in which evolution.mutation_std and evolution.learning_rate fall by
    half. 0 keeps them constant."""
    elite_share: Number
    """For ga: the fraction of each generation that has offspring."""
    fixed_std: bool
    """Keep the exploration noise at policy.initial_std. Otherwise individuals can avoid costs by
    evolving to explore very little."""
    violation_penalty: Number
    """The fitness that an individual loses for each unit of cost while it explores."""


class NormalizeKeywords(TypedDict, total=False):
    observations: bool
    """Standardise observations by their running mean and variance."""
    rewards: bool
    """Divide rewards by the running standard deviation of the discounted return."""
    clip: Number
    """Clip normalised observations and rewards to plus or minus this value. 0 turns this off."""
    warmup_steps: Number
    """The number of steps of random actions that initialise the running statistics before the first
    update. They count towards the run's steps."""
    frames: Number
    """The length of the observation history: how many of the latest observations the networks see
    at once."""
    history_groups: Sequence[Text] | Text
    """The observation groups that the observation history keeps. An empty list means all groups."""


class EvalKeywords(TypedDict, total=False):
    every: Number
    """The number of steps between evaluations. The last update is evaluated too. 0 turns all
    evaluations off."""
    episodes: Number
    """The number of episodes in each evaluation."""


class LogKeywords(TypedDict, total=False):
    progress: bool
    """Show a progress bar, or plain lines of progress if the output is not a terminal."""
    tensorboard: bool
    """Write TensorBoard events."""
    checkpoint_seconds: Number
    """The number of seconds between checkpoints. 0 saves a checkpoint after every update."""
    policy_every: Number
    """The number of steps between snapshots of the policy, which are saved as policies/STEP.npz. 0
    turns them off."""
    video_every: Number
    """The number of steps between videos of the policy, which go to media/. 0 turns them off."""
    gates_every: Number
    """The number of steps between plots of an MCP's gate weights, which go to media/. 0 turns them
    off."""
    wandb_project: Text
    """Also log to this Weights & Biases project."""


class TaskKeywords(TypedDict, total=False):
    name: str | type[Task]
    """The task."""
    episode_steps: Number
    """The time limit of an episode, in control steps."""
    training_episode_steps: Number
    """A shorter time limit for training, in control steps. If it is 0, training uses episode_steps.
    Evaluations always use episode_steps."""
    zones: Literal["small", "large"]
    """The size of the no-go zones. A point is in a small zone if both |x| and |y| are between 0.2
    and 0.3, and in a large zone if both are between 0.05 and 0.4."""
    end_at_goal: bool
    """End an episode when the car reaches the flag. Skill discovery ignores this setting."""
    substeps: Number
    """Physics steps in a 50 ms control step. The reference model has 5."""
    solver_iterations: Number
    """The maximum number of Newton iterations of the constraint solver during training. If it is 0,
    the solver runs to convergence."""
    line_search_iterations: Number
    """The maximum number of iterations of the solver's line search during training. If it is 0, the
    model's own value is used."""
    goal_radius: Number
    """A goal is reached when the robot, or the box if there is one, is within this many metres."""
    hazard_columns: Sequence[Number] | Number
    """The x coordinate of each column in a grid of hazards. If the robot always starts at one point
    of the grid, that point has no hazard."""
    hazard_rows: Sequence[Number] | Number
    """The y coordinate of each row in the grid of hazards."""
    hazards: Number
    """The number of hazards between the apples. A step inside a hazard has a cost of 1."""
    hazard_radius: Number
    """The radius of a hazard, in metres. A step has a cost of 1 if it ends with the robot's centre
    inside a hazard."""
    buttons: Number
    """The number of buttons that are placed at random in the arena."""
    arena: Sequence[Number] | Number
    """The area for hazards and buttons, as minimum x, maximum x, minimum y, maximum y in metres."""
    robot_area: Sequence[Number] | Number
    """The area in which the robot starts, in the same form as arena."""
    goal_area: Sequence[Number] | Number
    """The area in which goals are placed, in the same form as arena."""
    box_area: Sequence[Number] | Number
    """The area in which the box starts, in the same form as arena."""
    end_when_flipped: bool
    """End a training episode when the Ant is on its back. Evaluations ignore this setting."""
    noise: Number
    """Scales the sensor noise. 0 turns the noise off."""
    randomization: Number
    """Scales the randomisation of masses, friction and servo gains. 0 turns it off."""
    hardware_randomization: Number
    """Scales the randomisation of torque limits, joint offsets and contact softness."""
    action_delay: Number
    """The maximum action delay, in seconds. Each episode samples a delay between 0 and this."""
    observation_delay: Number
    """The maximum sensor delay, in seconds. Each episode samples a delay between 0 and this."""
    push: Number
    """The maximum force of a random push on the base, along each of x and y, in newtons."""
    command_seconds: Number
    """The average duration of a command during training, in seconds. Evaluations use 5 seconds."""
    command: Sequence[Number] | Number
    """A fixed command, for example for a video: the forward and the sideways speed in m/s, and the
    turning speed in rad/s."""
    terrain: Literal["flat", "rough"]
    """The ground: the model's own floor, or rows of noise, slopes, stairs and blocks."""
    terrain_seed: Number
    """The random seed of the rough terrain. Evaluations use 1, which training has not seen."""
    curriculum: bool
    """On rough terrain, move each robot to an easier or a harder row depending on how well it does.
    If this is off, each episode uses a random row."""
    height_scan: bool
    """Add a height scan to the observation, as the group heights. The scan is the height of the
    ground at 45 points around the robot."""
    fall_penalty: Number
    """The penalty for a fall, in addition to the rewards that the robot loses when the episode
    ends. For comparison, a good step of the Go1 earns about 3.5."""
    max_error: Number
    """An episode fails once a body's height is off by so many metres. It scales the reward too."""
    alive_bonus: Number
    """The reward for each step without a failure. Following the clip exactly earns 7 more."""
    start_anywhere: bool
    """Start episodes all along the clips. Evaluations start at a clip's first frame."""
    clip: Text
    """A motion as a .csv or an .npz file, or a folder of them. The run keeps a copy."""
    fps: Number
    """The frames in a second, for files that do not say, such as a CSV file."""
    quaternion_order: Literal["usual", "xyzw", "wxyz"]
    """The order of the base's quaternion. The usual one is xyzw in a CSV and wxyz in an npz."""
    joint_order: Literal["model", "breadth_first"]
    """The order of the joints in a file that does not name them. Isaac Lab's is breadth_first."""
    check_clip: bool
    """Refuse a clip that passes the joints' ranges, leaves the floor, or slides over it."""
    farthest: Number
    """The object starts from 1 m to this far from the biped, and its target as far from it."""
    reward: str
    """The sparse reward is 1 for each waypoint reached. The dense reward adds the speed towards the
    waypoint, and the Ant's alive, control and contact terms."""
    brick_armature: Number
    """Inertia that is added to the loose bricks during training, in kg m^2. It keeps a hard pinch
    from flinging a brick away."""
    observe_offsets: bool
    """Also observe the offset from the hand to each loose brick, and from each loose brick to the
    places where it can be put."""
    curriculum_start_fraction: Number
    """The fraction of training episodes that start with the hand at the brick or holding it."""
    contact_forces: bool
    """Add the 84 clipped contact forces to the observation."""
    mass_scale: Sequence[Number] | Number
    """Scales every mass. If you give two numbers, each episode samples a scale between them."""
    friction_scale: Sequence[Number] | Number
    """Scales sliding friction. If you give two numbers, each episode samples a scale between
    them."""
    integrator: Literal["rk4", "euler"]
    """The integrator for training. Evaluations always use rk4."""
    waypoint_distance: Sequence[Number] | Number
    """The minimum and the maximum distance from the Ant to a new waypoint, in metres."""
    waypoint_radius: Number
    """A waypoint is reached when the torso is within this many metres of it."""
    headings: Sequence[Number] | Number
    """The headings that episodes sample from, in degrees anticlockwise from +x. Give one heading to
    use it in every episode."""
    heading_range: Sequence[Number] | Number
    """Sample the heading uniformly between these two angles in degrees, instead of from
    headings."""
    observe_heading: bool
    """Append the heading's cosine and sine to the observation."""


class Keywords(TypedDict, total=False):
    name: Text
    """The run's name, which is also its default folder under runs/. A recipe or a config file
    supplies its own name."""
    steps: Number
    """The number of control steps to train for, summed over all environments and rounded up to
    whole updates."""
    seed: Number
    """The random seed of the initial weights, the environments and the exploration noise."""
    engine: Literal["auto", "vector", "native", "mjx", "warp"]
    """The physics engine. auto picks the fastest engine that agrees with MuJoCo C on the model."""
    devices: Number
    """The largest number of devices to spread the environments over. 0 sets no limit."""
    preset: Literal["auto", "cpu", "accelerator"]
    """Which of the recipe's two sets of tuned values to use. auto picks accelerator if JAX has a
    GPU or TPU and the engine is not native, and cpu otherwise."""
    precision: Literal["highest", "high", "default"]
    """The precision of the networks' matrix products on a GPU or TPU. All other computations use
    highest."""
    init: Text
    """A run to fine-tune. Training starts from that run's best policy, and by default updates all
    of its weights."""
    primitives: Sequence[Text] | Text
    """The runs that supply frozen primitives for a new gate: one MCP run, one run of skill
    discovery, or several MLP runs."""
    skills: Text
    """A run whose frozen policy is controlled by a new high-level policy, the selector. Give a run
    of skill discovery, or any run whose policy takes a goal."""
    commands: bool
    """Whether the selector outputs goals for the frozen policy instead of choosing a skill. This is
    set automatically from the run that the setting skills names."""
    skill_steps: Number
    """The number of control steps for which each of a selector's choices is held."""
    instinct: Text
    """A run whose instinct guards this run's policy. An instinct is a network that can override
    unsafe actions. It stays frozen unless the setting trains names it."""
    teacher: Text
    """A run whose policy is the teacher. The imitation settings say whether to imitate the teacher
    (distillation), to start episodes from its states, or both."""
    trains: Sequence[Text] | Text
    """The parts that learn: any of policy, selector, skills, gate, primitives and instinct. By
    default only the policy learns."""
    learner: Literal["ppo", "sac"]
    """The algorithm that trains the policy. Each algorithm has its own section of settings."""
    objective: Text
    """The name of your own mcpjax.Objective, which changes the reward that the policy learns
    from."""
    visit_bonus: Number
    """Count-based exploration: adds visit_bonus / sqrt(N) to the reward of each decision, where N
    counts the visits so far to the cell that holds the task's position."""
    symmetry: Literal["auto", "on", "off"]
    """Symmetry augmentation: PPO also learns from the mirror image of each step. auto turns it on
    if the task and the method support it."""
    task: TaskKeywords | Mapping[str, Any] | str | type[Task]
    """The task."""
    policy: PolicyKeywords
    """Settings of the policy and value networks."""
    ppo: PpoKeywords
    """Settings of proximal policy optimisation (PPO), the default learner."""
    discovery: DiscoveryKeywords
    """Settings of skill discovery, which learns skills without the task's reward."""
    sac: SacKeywords
    """Settings of soft actor-critic (SAC), which apply if the learner is sac."""
    imitation: ImitationKeywords
    """Settings for learning from a teacher, which is a script or a trained run."""
    safety: SafetyKeywords
    """Settings for safe learning on a task with hazards. A step in a hazard has a cost of 1."""
    evolution: EvolutionKeywords
    """Settings for evolving a policy and its instinct to adapt to any goal in one PPO update."""
    normalize: NormalizeKeywords
    """Settings for normalising observations and rewards, and for the observation history."""
    eval: EvalKeywords
    """Settings of the deterministic evaluations during training, which select the best policy."""
    log: LogKeywords
    """Settings for logging and saving. None of them changes what the policy learns."""
