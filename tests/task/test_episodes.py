"""How episodes begin and end, and what their metrics come to."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mcpjax
from mcpjax import UsageError
from mcpjax.agents.player import summary
from mcpjax.task.episodes import begin_all, episode_keys, play
from tests import probes
from tests.carts import Cart, cart, made
from tests.task.stepping import KEY, played

pytestmark = pytest.mark.usefixtures("own_catalogue")


def test_every_episode_has_its_own_start_and_a_time_limit_keeps_the_final_observation():
    after, taken = played(made(cart(), episode_steps=3), [1.0] * 30, envs=4)
    assert after.length[:, 0].tolist() == [1, 2, 0] * 10
    assert taken.done[:, 0].tolist() == [False, False, True] * 10
    assert (taken.outcome.truncated == taken.done).all() and not taken.outcome.terminated.any()
    assert not after.total_reward[taken.done].any()
    assert len(np.unique(after.obs["where"][taken.done])) == 40
    speed, last_speed = after.obs["speed"], taken.outcome.obs["speed"]
    np.testing.assert_array_equal(speed[~taken.done], last_speed[~taken.done])
    assert not speed[taken.done].any() and last_speed[taken.done].min() > 2


class Clock(probes.Probe):
    """Each step earns 1, and the settings say at which step an episode ends in which way."""

    unnormalized_groups = ()
    terminates: int = 0
    truncates: int = 0
    diverges: int = 0

    def start(self, state, key):
        return state.replace(extras={"simulated_at": state.step_count})

    def simulate(self, state, action):
        return state.replace(extras={"simulated_at": state.step_count})

    def observe(self, state):
        return {"count": state.step_count, "simulated_at": state.extras["simulated_at"]}

    def reward(self, before, action, after):
        return after.step_count - before.step_count

    def terminated(self, state):
        return state.step_count == self.terminates

    def truncated(self, state):
        return state.step_count == self.truncates

    def diverged(self, state):
        return state.step_count == self.diverges


@pytest.mark.parametrize(
    ("settings", "flags", "last_count", "total"),
    [
        ({"terminates": 3}, (True, False, False), 3, 3),
        ({"truncates": 3}, (False, True, False), 3, 3),
        ({"terminates": 3, "truncates": 3}, (True, False, False), 3, 3),
        ({"diverges": 3}, (True, False, True), 2, 2),
    ],
)
def test_each_way_to_end_an_episode(settings, flags, last_count, total):
    after, taken = played(probes.environment(Clock, **settings), [0.0] * 6)
    outcome = taken.outcome
    assert taken.done.tolist() == [False, False, True] * 2
    assert (outcome.terminated[2], outcome.truncated[2], outcome.diverged[2]) == flags
    assert outcome.obs["count"][:, 0].tolist() == [1, 2, last_count] * 2
    assert taken.total_reward.tolist() == [1, 2, total] * 2
    assert after.obs["count"][:, 0].tolist() == [1, 2, 0] * 2
    assert after.obs["simulated_at"][:, 0].tolist() == [0, 1, 0] * 2
    assert not np.any(list(outcome.faults.values()))


@pytest.mark.parametrize(("end", "discount"), [("truncates", 0.5), ("terminates", 0)])
def test_the_learner_bootstraps_from_a_truncation_and_not_from_a_termination(end, discount):
    env = probes.environment(Clock, **{end: 2})
    trainer = probes.trainer(probes.config(ppo={"gamma": 0.5}, normalize={"warmup_steps": 0}), env)

    def collect():
        state = trainer.init(KEY)
        return trainer.collector("policy", env).collect(state.params, state.envs, 4)[1].steps

    steps = jax.device_get(jax.jit(collect)())
    assert steps.discount[:, 0].tolist() == [0.5, discount] * 2
    assert steps.next_obs[:, 0, 0].tolist() == [1, 2, 1, 2]


class Measured(Clock):
    metric_reductions = {"total": "sum", "last": "final", "success": "final", "usual": "mean"}

    def start(self, state, key):
        return state.replace(extras={"lucky": jax.random.bernoulli(key, 0.25)})

    def simulate(self, state, action):
        return state

    def observe(self, state):
        return {"lucky": state.extras["lucky"]}

    def terminated(self, state):
        return state.extras["lucky"] & (state.step_count == 2)

    def log_metrics(self, state):
        counts = dict.fromkeys(("total", "last", "usual", "unlisted"), state.step_count)
        # It is also true in the first step of the episodes that then fail.
        return counts | {"success": state.step_count <= 2}


def test_metrics_are_summed_averaged_or_final_and_give_a_success_rate():
    env = probes.environment(Measured, episode_steps=4)

    def evaluate():
        episodes = begin_all(env, episode_keys(0, 64))
        stats, _ = play(env, lambda *_: (jnp.zeros((64, 1)), None, {}), None, episodes, 4)
        return episodes.obs["lucky"].mean(), stats

    lucky, stats = jax.device_get(jax.jit(evaluate)())
    assert 0.1 < lucky < 0.4
    # A lucky episode has 2 steps, and the others have 4.
    expected = {"total_mean": (3, 10), "last_mean": (2, 4), "success_rate": (1, 0)}
    expected |= dict.fromkeys(("usual_mean", "unlisted_mean"), (1.5, 2.5))
    scores = summary(stats, env)
    for name, (short, long) in expected.items():
        assert scores[name] == pytest.approx(lucky * short + (1 - lucky) * long), name
    assert scores["terminated_rate"] == lucky and "success_mean" not in scores


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"metric_reductions": {"totl": "sum"}}, "lists 'totl', which log_metrics does not return"),
        ({"metric_reductions": {"total": "summ"}}, "Mine.metric_reductions: .*Did you mean 'sum'"),
        ({"metric_reductions": ["total"]}, "Mine.metric_reductions must be a dict"),
        ({"truncated": lambda *_: jnp.ones(2)}, "Mine.truncated returns a value with shape"),
        ({"diverged": lambda *_: None}, "Mine.diverged returns a value as NoneType"),
        ({"update": lambda _, s, key: s.replace(step_count=0)}, "step_count can only be read"),
        ({"truncates": 1}, "Every episode is truncated at its first step"),
        (
            {"diverges": 2},
            r"blows up in 16 episodes, first at step 2.*Mine.diverged returns True\.$",
        ),
    ],
)
def test_a_misuse_is_named(members, message):
    with pytest.raises(UsageError, match=message):
        mcpjax.check_task(type("Mine", (Measured,), members), episode_steps=4)


@pytest.mark.slow
def test_a_blow_up_that_grows_over_several_steps_spoils_no_statistic():
    """In one episode of 15, the speed grows tenfold in each step until MuJoCo gives up."""

    def start(self, state, key):
        state = Cart.start(self, state, key)
        return state.replace(extras=state.extras | {"unstable": state.qpos[0] > 1.5})

    def update(self, state, key):
        factor = jnp.where(state.extras["unstable"], -30, 1)
        return state.replace(qvel=factor * state.qvel)

    name = cart(start=start, update=update, episode_steps=20)
    _, taken = played(made(name), [0.0] * 20, envs=64)
    speeds = np.abs(taken.outcome.obs["speed"][..., 0])
    doomed = taken.outcome.diverged.any(axis=0)
    assert 0 < doomed.sum() < 16 and taken.outcome.diverged.argmax(axis=0)[doomed].min() >= 6
    assert speeds[:, doomed].max() > 1e6 and speeds[:, ~doomed].max() < 3

    # A rollout has 8 steps, so some end while a blow-up is still growing.
    run = probes.train("run", task={"name": name}, engine="native", ppo={"envs": 32}, steps=2560)
    assert sum(row["diverged"] for row in run.metrics) > 3
    with np.load("run/policies/latest.npz") as policy:
        assert np.sqrt(policy["observations/var"][1]) < 20
        assert all(np.isfinite(policy[name]).all() for name in policy)
