"""The settings as `train` takes them, for editors. `python -m docs.reference` writes this."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal, TypedDict

from mcpjax.task.definition import Task

Number = float | str
Text = str | PathLike[str]


class PolicyKeywords(TypedDict, total=False):
    kind: Text
    """A plain network, mlp; a gate over Gaussian primitives, mcp; or your own mcpjax.Network."""
    hidden: Sequence[Number] | Number
    """Layer widths of the MLP, or of each of MCP's encoders."""
    primitives: Number
    """How many primitives MCP composes."""
    head_size: Number
    """Width of the hidden layer of each primitive, and of the gate's last one."""
    value_hidden: Sequence[Number] | Number
    """Layer widths of the value network."""
    activation: Literal["tanh", "relu", "elu", "silu"]
    """The nonlinearity of every hidden layer."""
    initial_std: Number
    """Standard deviation of the untrained policy's samples; for MCP, roughly."""
    single_log_std: bool
    """Give MCP one learned log-std, whatever the state, in place of the composed variance."""
    explore: Literal["actions", "weights"]
    """Over frozen primitives: sample the composed action, or add noise to the gate's logits."""
    new_primitive: bool
    """Beside frozen primitives, train one more that sees the goal too. Not with explore weights."""
    observes: Sequence[Text] | Text
    """The groups of the observation that the networks read, besides any goal. None given: all."""
    privileged: bool
    """Let the policy read the task's privileged observation too, as a teacher may."""
    gru_size: Number
    """The units of a GRU, whose state the networks read beside the observation. 0 for none."""
    squash: bool
    """Give an MLP a std that depends on the state, and bound it with tanh. SAC always does."""


class PpoKeywords(TypedDict, total=False):
    envs: Number
    """Environments stepped together."""
    rollout_steps: Number
    """Steps of each environment in one update."""
    epochs: Number
    """Passes over each rollout."""
    minibatches: Number
    """Gradient steps in each pass. Must divide envs x rollout_steps."""
    learning_rate: Number
    """The optimiser's step size at the start."""
    optimizer: Literal["adam", "muon"]
    """Muon orthogonalises the steps of hidden layers' kernels, and leaves the rest to Adam."""
    schedule: Literal["anneal", "exponential", "constant", "adaptive"]
    """Lower the rate over the run, linearly or by a factor; hold it; or steer it to target_kl."""
    final_rate_fraction: Number
    """Where annealing ends, as a share of learning_rate."""
    target_kl: Number
    """The KL divergence per update that the adaptive schedule aims for."""
    gamma: Number
    """The discount per control step."""
    gae_lambda: Number
    """The bias-variance trade of the advantage estimate."""
    clip: Number
    """How far the probability ratio may move from 1 and still be rewarded."""
    entropy_bonus: Number
    """Weight of the policy's entropy in the objective, at the start."""
    final_entropy_fraction: Number
    """Lower that weight linearly over the run, to this share of it."""
    target_std: Number
    """Raise that weight while a Gaussian policy's std is below this, and lower it above. 0: off."""
    value_weight: Number
    """Weight of the value loss."""
    max_grad_norm: Number
    """Gradients are scaled down to this global norm."""


class DiscoveryKeywords(TypedDict, total=False):
    objective: Literal["none", "mi", "metra", "masks", "teacher"]
    """Mutual information (DIAYN), METRA, feature masks or a script's. none: the task's reward."""
    skills: Number
    """How many skills to learn. Of continuous ones, how many get a number, for scores and plots."""
    dimensions: Number
    """For metra: make the skills continuous, as the directions in so many dimensions. 0: off."""
    features: Sequence[Text] | Text
    """What skills should differ in, such as xy or velocity[0:2]. By default the whole state."""
    unit: Number
    """Measure the features in this fixed unit. 0: standardise them by their running statistics."""
    fall_penalty: Number
    """The reward that a skill loses when a failure ends its episode."""
    novelty: Number
    """Weight of an extra reward for states that few others are near. It spreads the skills out."""
    redraw_steps: Number
    """Not for mi: the mean steps until an episode draws another skill. 0 for never."""
    discriminator: Literal["mlp", "linear", "separable", "concat", "lipschitz"]
    """For mi: the network that scores a state for each skill."""
    bound: Literal["ba", "interpolated", "nce", "tuba", "nwj"]
    """For mi: the lower bound on the mutual information."""
    alpha: Number
    """For the interpolated bound: 1 is nce, and 0 is tuba."""
    hidden: Sequence[Number] | Number
    """Layer widths of the discriminator, or of METRA's encoder."""
    learning_rate: Number
    """Adam's step size for the discriminator or the encoder."""
    directions: Literal["axes", "circle"]
    """For metra: give each skill an axis of the encoding, or a direction in a plane of two."""
    masks: Literal["sliding_window", "random_window", "named"]
    """For masks: how each skill gets its features."""
    window: Number
    """For masks: how many features a window holds."""
    named_masks: Sequence[Text] | Text
    """For named masks: the features of each skill, joined by +, such as xy+velocity[2]."""
    action_change_weight: Number
    """For masks: the reward for each unit that the action changes by. Above 0 it rewards jerk."""


class SacKeywords(TypedDict, total=False):
    envs: Number
    """Environments stepped together."""
    rollout_steps: Number
    """Steps of each environment in one update."""
    gradient_steps: Number
    """Gradient steps in one update."""
    replay_batch: Number
    """Transitions replayed in each gradient step."""
    buffer_size: Number
    """The most transitions that are kept. Checkpoints hold them all."""
    learning_rate: Number
    """Adam's step size for the policy, the Q-functions and the temperature."""
    gamma: Number
    """The discount per control step."""
    tau: Number
    """How far the target Q-functions move to the trained ones in each gradient step."""
    temperature: Number
    """Weight of the policy's entropy; with tune_temperature, its first value."""
    tune_temperature: bool
    """Steer the temperature to an entropy of -1 for each action dimension."""


class ImitationKeywords(TypedDict, total=False):
    script: Text
    """A mcpjax.Teacher: your own, or arm."""
    steps: Number
    """For so many of the run's first steps the policy imitates the teacher. Then PPO goes on."""
    learning_rate: Number
    """Adam's step size while it imitates. It falls linearly to 0."""
    starts: Number
    """The share of training episodes that start somewhere along one of the teacher's."""
    horizon: Number
    """Those starts are among the teacher's first so many steps. 0 for all of an episode."""


class SafetyKeywords(TypedDict, total=False):
    method: Literal["penalty", "lagrangian", "instinct"]
    """A fixed penalty alone, PPO-Lagrangian, or an instinct that may overrule the policy."""
    penalty: Number
    """The reward that the policy loses for a cost of 1; for lagrangian, its first value."""
    cost_limit: Number
    """An episode's allowed cost. Lagrangian aims at it, and the best policy keeps to it."""
    penalty_rate: Number
    """For lagrangian: how far an update moves the penalty, for each unit of cost over the limit."""
    guards: Literal["action", "skill"]
    """What an instinct may replace: the action, or a selector's command or continuous skill."""
    turn_updates: Number
    """When several layers train: the updates in each one's turn."""
    instinct_penalty: Number
    """The reward that the instinct loses for a cost of 1."""
    takeover_penalty: Number
    """The reward that the instinct loses for a step in which it replaces the policy's action."""
    random_action_fraction: Number
    """While the instinct learns: the share of environments in which the policy acts at random."""
    hold_steps: Number
    """While the instinct learns: for how many control steps each of its samples holds."""


class EvolutionKeywords(TypedDict, total=False):
    algorithm: Literal["none", "es", "ga"]
    """Mirrored evolution strategies, or a genetic algorithm."""
    population: Number
    """Members of a generation."""
    mutation_std: Number
    """Standard deviation of the noise on every weight."""
    learning_rate: Number
    """For es: Adam's step size for the population's mean."""
    half_life: Number
    """The generations in which mutation_std and learning_rate halve. 0 for never."""
    elite_share: Number
    """For ga: the share of a generation that has offspring."""
    fixed_std: bool
    """Hold the noise at policy.initial_std, so that none evolves to be timid."""
    violation_penalty: Number
    """The fitness that a member loses for a cost of 1 while it explores."""


class NormalizeKeywords(TypedDict, total=False):
    observations: bool
    """Standardise observations by their running mean and variance."""
    rewards: bool
    """Divide rewards by the running standard deviation of the discounted return."""
    clip: Number
    """Normalised observations and rewards are clipped to plus or minus this. 0 for never."""
    warmup_steps: Number
    """Steps of random actions that start the statistics. They count towards steps."""
    frames: Number
    """The observation history: how many of the latest observations the networks see at once."""
    history_groups: Sequence[Text] | Text
    """The groups that the observation history keeps. By default it keeps all of them."""


class EvalKeywords(TypedDict, total=False):
    every: Number
    """Steps between evaluations; the last update is evaluated too. 0 turns them off."""
    episodes: Number
    """Episodes in each evaluation."""


class LogKeywords(TypedDict, total=False):
    progress: bool
    """Show a progress bar, or plain lines when not on a terminal."""
    tensorboard: bool
    """Write TensorBoard events."""
    checkpoint_seconds: Number
    """Seconds between checkpoints. 0 saves after every update."""
    policy_every: Number
    """Steps between policies that are kept under their step's number. 0 for none."""
    video_every: Number
    """Steps between videos of the policy, in media/. 0 for none."""
    gates_every: Number
    """Steps between plots of an MCP's gate weights, in media/. 0 for none."""
    wandb_project: Text
    """Also log to this Weights & Biases project."""


class TaskKeywords(TypedDict, total=False):
    name: str | type[Task]
    """The task."""
    episode_steps: Number
    """The time limit of an episode, in control steps."""
    training_episode_steps: Number
    """A shorter time limit for training. Evaluations keep episode_steps. 0 for the same."""
    zones: Literal["small", "large"]
    """The zones hold the points whose |x| and |y| are within 0.2 to 0.3, or 0.05 to 0.4."""
    end_at_goal: bool
    """End an episode when the car reaches the flag. Skills go on in either case."""
    substeps: Number
    """Physics steps in a 50 ms control step. The reference model has 5."""
    solver_iterations: Number
    """In training, the most Newton iterations of a constraint solve. 0 solves to convergence."""
    line_search_iterations: Number
    """In training, the most iterations of the solver's line search. 0 leaves the model's."""
    goal_radius: Number
    """A goal is reached when the robot, or the box if there is one, is this near."""
    hazard_columns: Sequence[Number] | Number
    """The x of each column in a grid of hazards. A robot with one start has no hazard on it."""
    hazard_rows: Sequence[Number] | Number
    """The y of each row in that grid."""
    hazards: Number
    """How many hazards lie between the apples. With any, a step in one has a cost of 1."""
    hazard_radius: Number
    """A step has a cost of 1 if it ends with the robot's centre this near to a hazard's."""
    buttons: Number
    """How many buttons are placed at random in the arena."""
    arena: Sequence[Number] | Number
    """The area for hazards and buttons: the least and most x, then y, in metres."""
    robot_area: Sequence[Number] | Number
    """The area in which the robot starts."""
    goal_area: Sequence[Number] | Number
    """The area in which goals are placed."""
    box_area: Sequence[Number] | Number
    """The area in which the box starts."""
    end_when_flipped: bool
    """End an episode once the Ant is on its back. On the reference model it goes on."""
    noise: Number
    """A factor on the noise of the sensors."""
    randomization: Number
    """A factor on how far masses, friction and gains stray from the model's."""
    hardware_randomization: Number
    """A factor on how far torque limits, joint offsets and contact softness stray."""
    action_delay: Number
    """The longest delay of an action, in seconds. Each episode draws its own from 0 to this."""
    observation_delay: Number
    """The longest delay of the sensors, in seconds. Each episode draws its own from 0 to this."""
    push: Number
    """The largest force of a push on the base, along x and along y, in newtons."""
    command_seconds: Number
    """How long a command lasts on average, in training. In evaluations it lasts 5 seconds."""
    command: Sequence[Number] | Number
    """A fixed command, as for a video: forward and sideways in m/s, and turning in rad/s."""
    terrain: Literal["flat", "rough"]
    """The ground: the model's own floor, or rows of noise, slopes, stairs and blocks."""
    terrain_seed: Number
    """The random seed of the rough terrain. Evaluations use 1, which training has not seen."""
    curriculum: bool
    """On rough terrain, move each robot between rows by how well it does. If not, draw any row."""
    height_scan: bool
    """Observe the height of the ground at 45 points around the robot, as the group heights."""
    fall_penalty: Number
    """What a fall costs, beyond the rewards that it forfeits. A good step earns about 3.5."""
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
    """Sparse is 1 for each waypoint. Dense adds the speed towards it and the Ant's own terms."""
    brick_armature: Number
    """Inertia added to loose bricks in training, in kg m^2, so that a hard pinch flings none."""
    observe_offsets: bool
    """Also observe the way from the hand to each loose brick, and from that to where it may go."""
    curriculum_start_fraction: Number
    """The share of training episodes that start with the hand at the brick, or holding it."""
    contact_forces: bool
    """Add the 84 clipped contact forces to the observation."""
    mass_scale: Sequence[Number] | Number
    """A factor on every mass. Give two, and each episode draws one between them."""
    friction_scale: Sequence[Number] | Number
    """A factor on sliding friction. Give two, and each episode draws one between them."""
    integrator: Literal["rk4", "euler"]
    """The integrator. The reference model, which evaluations use, has rk4."""
    waypoint_distance: Sequence[Number] | Number
    """The least and the most metres from the Ant to a new waypoint."""
    waypoint_radius: Number
    """A waypoint is reached when the torso is within this many metres of it."""
    headings: Sequence[Number] | Number
    """Each episode draws one of these, in degrees anticlockwise from +x. Give one to fix it."""
    heading_range: Sequence[Number] | Number
    """Draw the heading uniformly between these two angles instead."""
    observe_heading: bool
    """End the observation with the heading's cosine and sine."""


class Keywords(TypedDict, total=False):
    name: Text
    """A label, and the default folder under runs/. Recipes and files give their own name."""
    steps: Number
    """Simulator control steps to train for, rounded up to whole updates."""
    seed: Number
    """Seeds the weights, the environments and the exploration."""
    engine: Literal["auto", "vector", "native", "mjx", "warp"]
    """The physics engine. auto takes the fastest one that agrees with MuJoCo C on the model."""
    devices: Number
    """The most devices to spread the environments over. 0 for all that JAX has."""
    preset: Literal["auto", "cpu", "accelerator"]
    """Which of the recipe's two tunings to start from; auto goes by the device."""
    precision: Literal["highest", "high", "default"]
    """Precision of the networks' matrix products on an accelerator. All else uses highest."""
    init: Text
    """A run to fine-tune: start from its best policy, and train all of it."""
    primitives: Sequence[Text] | Text
    """An MCP run, a run of skills, or several MLP runs: the primitives under a new gate."""
    skills: Text
    """A run to freeze under a selector: one of skill discovery, or any policy that has a goal."""
    commands: bool
    """Whether the selector gives that policy its goals. It follows from that run."""
    skill_steps: Number
    """For how many control steps a selector's choice holds."""
    instinct: Text
    """A run whose instinct guards this one's policy. It is frozen, unless trains names it."""
    teacher: Text
    """A run to imitate, or to start episodes from. The section imitation says how."""
    trains: Sequence[Text] | Text
    """What learns, if not just the policy: policy, selector, skills, gate, primitives, instinct."""
    learner: Literal["ppo", "sac"]
    """The algorithm that trains the policy. Each has its own section of settings."""
    objective: Text
    """Your own mcpjax.Objective, which changes the reward that the policy learns from."""
    visit_bonus: Number
    """A reward for each decision, divided by the root of the visits to its cell so far."""
    symmetry: Literal["auto", "on", "off"]
    """PPO also learns from mirrored steps. auto does so if the task and the method allow it."""
    task: TaskKeywords | Mapping[str, Any] | str | type[Task]
    """The task."""
    policy: PolicyKeywords
    """The networks."""
    ppo: PpoKeywords
    """The learner."""
    discovery: DiscoveryKeywords
    """Learning skills with no task reward."""
    sac: SacKeywords
    """Soft actor-critic, for learner sac."""
    imitation: ImitationKeywords
    """Learning from a script, or from the run that teacher names."""
    safety: SafetyKeywords
    """Keeping out of a task's hazards. A step in one has a cost of 1."""
    evolution: EvolutionKeywords
    """Evolving a policy, and its instinct, to adapt to any goal in one PPO update."""
    normalize: NormalizeKeywords
    """How observations and rewards are prepared for the networks."""
    eval: EvalKeywords
    """Deterministic evaluation during training, which chooses the best policy."""
    log: LogKeywords
    """What is shown and saved. None of it changes the result."""
