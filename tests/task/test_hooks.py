"""A task's actuation, noise, metrics, curriculum and privileged observation."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime
import pytest

import mcpjax
from mcpjax.cli.main import main
from mcpjax.errors import UsageError
from tests.carts import XML, Cart, cart, made
from tests.task.stepping import played

pytestmark = pytest.mark.usefixtures("own_catalogue")
KEY = jax.random.PRNGKey(0)
SMALL = {
    "engine": "native",
    "ppo.envs": 16,
    "ppo.rollout_steps": 12,
    "log.tensorboard": False,
    "eval.episodes": 4,
}


def test_the_last_action_gives_a_step_of_latency_and_needs_no_range():
    members = {"mjcf": XML.replace('ctrlrange="-10 30"', "")}
    task = made(cart(actuate=lambda self, s, a: 7 + s.action / self.dt, **members), substeps=10)
    episodes, _ = played(task, [0.2, -0.4, 0.0])
    np.testing.assert_allclose(episodes.state.ctrl[:, 0], [7, 8, 5], rtol=1e-6)
    np.testing.assert_allclose(episodes.state.action[:, 0], [0.2, -0.4, 0])
    assert task.ctrl_range.tolist() == [[2, 12]]


@pytest.mark.slow
def test_a_motor_model_at_each_substep_is_mujocos_servo():
    servo = XML.replace("<motor", '<position kp="4"').replace("-10 30", "-1 1")
    theirs, _ = played(made(cart(mjcf=servo)), [0.5, -0.5, 1.0])
    own = {"actuate": lambda _, s, a: 4 * (a - s.qpos), "actuate_each_substep": True}
    ours, _ = played(made(cart(**own)), [0.5, -0.5, 1.0])
    np.testing.assert_allclose(ours.state.physics.qpos, theirs.state.physics.qpos, atol=1e-6)


def test_noise_is_uniform_on_the_named_parts_and_new_at_each_step():
    task = made(cart(noise_scales=lambda _, s: {"speed": 0.5}))
    keys = jax.random.split(KEY, 2000)
    states, first = jax.jit(jax.vmap(task.reset))(keys)
    after, outcome = jax.jit(jax.vmap(task.step))(states, jnp.zeros((2000, 1)), keys[::-1])
    noise = np.array([first["speed"], outcome.obs["speed"] - after.physics.qvel])[..., 0]
    assert 0.49 < abs(noise).max() <= 0.5 and abs(np.corrcoef(noise)[0, 1]) < 0.1
    np.testing.assert_allclose(noise.std(axis=1), 0.5 / 3**0.5, rtol=0.05)
    assert set(first["goal"][:, 0].tolist()) == {-1, 1}


def climbing(self, state, key):
    level = state.persistent.get("level", 0.0) + 1
    return Cart.start(self, state, key).replace(
        qpos=jnp.array([level]), persistent={"level": level}
    )


def test_what_is_persistent_outlives_an_episode_and_the_sensors_follow_it():
    task = made(cart(start=climbing), episode_steps=2)
    episodes, _ = played(task, [0.0] * 6)
    assert episodes.state.persistent["level"].tolist() == [1, 2, 2, 3, 3, 4]
    assert episodes.obs["where"][1::2, 0].tolist() == [2, 3, 4]


def test_a_nan_does_not_outlive_its_episode():
    def update(self, state, key):
        return state.replace(persistent={"level": state.persistent["level"] / state.action[0]})

    episodes, taken = played(made(cart(start=climbing, update=update)), [0.5, 0.0, 1.0])
    assert taken.outcome.faults["Mine.update"].tolist() == [False, True, False]
    assert episodes.state.persistent["level"].tolist() == [2, 2, 2]


class Secret(Cart):
    """The reward is a number that only a critic sees."""

    wobble: float = 0.5
    scoring_settings = {"wobble": 0.0}

    def start(self, state, key):
        extras = {"secret": jax.random.normal(key), "began": state.progress}
        return state.replace(extras=extras)

    def actuate(self, state, action):
        return 2 + 3 * action

    def observe(self, state):
        return {"speed": state.qvel, "privileged": 100 + 10 * state.extras["secret"]}

    def reward(self, before, action, after):
        return after.extras["secret"]

    def update(self, state, key):
        return state

    def log_metrics(self, state):
        return {"wobble": self.wobble, "progress": state.progress, "began": state.extras["began"]}

    def rank_scores(self, scores):
        return 7 - scores["progress_mean"]


def secret(**members):
    type("Mine", (Secret,), members, name="secret")
    return {"name": "secret"}


@pytest.mark.slow
def test_a_run_with_a_critics_secret_metrics_and_a_curriculum(capsys):
    settings = SMALL | {"ppo.gamma": 0.5, "ppo.learning_rate": 0.01, "task": secret()}
    run = mcpjax.train("mlp", out="run", steps=20 * 192, **settings)
    rows = run.metrics
    assert rows[-1]["value_loss"] < 0.02 < 0.3 < rows[0]["value_loss"]
    for name in ("progress", "began"):
        assert rows[0][name] == 0 and rows[-1][f"eval_{name}"] == 1
    np.testing.assert_allclose([row["progress"] for row in rows], np.arange(20) / 20, atol=1e-6)
    assert (rows[-1]["wobble"], rows[-1]["eval_wobble"]) == (0.5, 0)
    assert "Best evaluation: 6.0" in capsys.readouterr().err
    assert run.policy().predict(np.zeros(1))[0].shape == (1,)

    assert main(["eval", "run", "--json", "--episodes=2", "--task.wobble=3"]) == 0
    scores = json.loads(capsys.readouterr().out)
    assert (scores["wobble_mean"], scores["terminated_rate"]) == (3, 0)
    assert main(["export", "run", "--onnx", "cart.onnx"]) == 0
    found = {x.key: json.loads(x.value) for x in onnx.load("cart.onnx").metadata_props}
    motor = {"name": "push", "joint": "x", "ctrlrange": [-1, 5], "clamp": [-10, 30]}
    assert found["actuators"] == [motor | {"scale": 3, "offset": 2, "joint_damping": 10}]
    assert found["joints"] == [{"name": "x", "home": 0}]

    edits = {
        "rank_scores": lambda _, scores: scores["began_mean"],
        "actuate": lambda _, state, action: 2 + 3 * action**3,
        "noise_scales": lambda _, state: {"speed": 1},
        "randomize_model": lambda _, model, random: model.body_mass.put(1, 2),
        "scoring_settings": {"wobble": 0.1},
        "observe": lambda _, state: {"speed": state.qvel, "privileged": jnp.ones(3)},
    }
    settings["task"] = secret(**edits)
    with pytest.raises(UsageError) as raised:
        mcpjax.train("mlp", out="run", steps=21 * 192, **settings)
    assert [name for name in edits if f"the code of {name}" not in str(raised.value)] == []
    assert (
        len(mcpjax.train("mlp", out="run", steps=192, keep_weights=True, **settings).metrics) == 1
    )


@pytest.mark.slow
def test_sacs_critics_see_the_secret_too():
    sac = {"envs": 16, "rollout_steps": 12, "gamma": 0.5, "replay_batch": 64, "buffer_size": 999}
    run = mcpjax.train(
        "mlp", task=secret(), learner="sac", sac=sac, steps=1920, eval={"every": 0}, engine="native"
    )
    assert run.metrics[-1]["value_loss"] < 0.05


@pytest.mark.slow
def test_a_policy_may_read_only_some_groups():
    run = mcpjax.train(
        "mlp", task={"name": cart()}, steps=192, **SMALL, policy={"observes": "speed"}
    )
    obs = np.array([[0, 0, 1], [5, 0, 1], [0, 1, 1], [0, 0, -1]])
    actions = run.policy().predict(obs, deterministic=True)[0][:, 0]
    assert (actions == actions[0]).tolist() == [True, True, False, False]
    session = onnxruntime.InferenceSession(mcpjax.export(run, "student.onnx"))
    (exported,) = session.run(None, {"obs": np.float32(obs[:, 1:])})
    np.testing.assert_allclose(exported[:, 0], actions, atol=1e-6)
    with pytest.raises(
        UsageError, match="lists 'pose', but the task's observation has only where, sp"
    ):
        mcpjax.train("mlp", out="other", task={"name": "cart"}, policy={"observes": "pose"})


def forgetful(self, state, action):
    state.extras["queue"] = action
    return action


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"actuate": lambda _, s, a: jnp.zeros(2)}, r"actuate returns ctrl with shape \(2,\)"),
        ({"actuate": lambda _, s, a: jnp.sqrt(a)}, "Mine.actuate returned NaN"),
        (
            {"actuate": forgetful},
            r"actuate writes to extras\['queue'\], but the change is discarded",
        ),
        ({"actuate_each_substep": True}, "no effect without a method called actuate"),
        (
            {"noise_scales": lambda _, s: {"sped": 1}},
            "returns 'sped', but the policy observes only where",
        ),
        (
            {"noise_scales": lambda _, s: {"speed": jnp.ones(2)}},
            "2 scales for 'speed', which has size 1",
        ),
        ({"log_metrics": lambda _, s: {"entropy": 1}}, "'entropy', whose name is reserved"),
        ({"log_metrics": lambda _, s: {"v": jnp.ones(2)}}, "must be a single number"),
        ({"rank_scores": lambda _, x: x["speed_mean"]}, "The scores are: return_mean"),
        ({"scoring_settings": {"pai": 0}}, "Did you mean 'pay'"),
        ({"start": lambda _, s, key: s.persistent["level"]}, "is empty at the first start"),
        ({"observe": lambda _, s: {"privileged": s.qvel}}, "one group that is not a goal"),
        ({"draw_map": lambda _, s: {"goal": s.qvel}}, "unknown key 'goal'. Choose from: heading"),
    ],
)
def test_check_names_a_misuse(members, message):
    with pytest.raises(UsageError, match=message):
        mcpjax.check_task(cart(**members), engine="native")
