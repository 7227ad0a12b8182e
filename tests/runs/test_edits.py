"""A run whose task has been edited."""

import json
import shutil
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import onnx
import pytest

import mcpjax
from mcpjax import UsageError
from mcpjax.cli.main import main
from mcpjax.extensions import NETWORKS
from mcpjax.runs.edits import changes
from mcpjax.runs.folder import RunFolder
from mcpjax.task.fingerprint import fingerprint
from tests import probes
from tests.carts import XML, Cart, cart, made
from tests.golden import FIXTURES

pytestmark = pytest.mark.usefixtures("own_catalogue")
FAST = {"task.name": "cart", "steps": 128, "eval.every": 128, "engine": "native"}


def of(**members):
    return fingerprint(made(cart(**members)))


def paying(rent):
    return lambda self, before, action, after: (
        Cart.reward(self, before, action, after) | {"rent": rent}
    )


def swapped(self, state):
    return dict(reversed(Cart.observe(self, state).items()))


def remembering(self, state, key):
    state = Cart.start(self, state, key)
    return state.replace(extras=state.extras | {"more": jnp.zeros(2)})


@pytest.fixture
def run():
    """Trained by the first release, and so without a fingerprint."""
    return Path(shutil.copytree(FIXTURES / "own-task-1", "run"))


@pytest.fixture
def known():
    return Path(shutil.copytree(FIXTURES / "own-task-2", "run"))


def test_each_edit_is_named():
    before = of()
    edits = {
        "the code of reward 'rent' differs": {"reward": paying(-2)},
        "the code of terminated is new": {"terminated": lambda _, s: s.qpos[0] > 1e6},
        "the code of start differs": {"start": remembering},
        "the observation was (where 1, speed 1, goal 1), and is (goal 1,": {"observe": swapped},
        "the model differs in dof_damping": {"mjcf": XML.replace('damping="10"', 'damping="9"')},
        "were push [-10.0, 30.0], and are push [-10.0, 20.0]": {"mjcf": XML.replace("30", "20")},
        "the control step was 0.1 s, and is 0.05 s": {"mjcf": XML.replace(".02", ".01")},
    }
    for words, members in edits.items():
        assert words in "\n".join(changes(before, of(**members)))


def test_what_changes_no_result_is_no_edit():
    def reward(self, before, action, after):
        _unused, speed = jnp.sin(action), after.qvel[0]
        return {"rent": -1, "speed": self.pay * speed * after.extras["way"]}

    looks = XML.replace('mass="1"', 'mass="1" rgba="1 0 0 1"').replace("<body", "<light/><body")
    assert changes(of(), of(reward=reward, mjcf=looks)) == []


def test_under_another_jax_the_files_decide():
    now = of()
    before = now | {"jax": "0.1", "code": now["code"] | {"observe": "other"}}
    assert changes(before, now) == []
    assert "observe differs, or JAX" in changes(before | {"source": "other"}, now)[0]


@pytest.mark.parametrize("steps", [128, 256])
def test_a_stale_run_is_neither_returned_nor_resumed(known, steps):
    cart(reward=paying(-25), pay=3.0)
    before = probes.contents(known)
    with pytest.raises(UsageError) as refusal:
        probes.train(known, **FAST | {"steps": steps})
    assert "the default of task.pay is now 3.0, and the run has 2.0" in str(refusal.value)
    assert "--keep-weights" in str(refusal.value) and "--restart" in str(refusal.value)
    after = probes.contents(known)
    assert after == before | {known / ".lock": b""}


@pytest.mark.slow
def test_one_flag_goes_on_from_the_old_weights_and_another_starts_afresh(known):
    def weights(run):
        with np.load(Path(run, "policies/latest.npz")) as arrays:
            return arrays["observations/samples"][1], np.concatenate(
                [arrays[k].ravel() for k in arrays if k.endswith("kernel")]
            )

    cart(reward=paying(-25), pay=3.0)
    old, (_, learnt) = probes.contents(known), weights(known)
    kept = probes.train(known, keep_weights=True, **FAST, ppo={"learning_rate": 1e-6})
    assert kept.config.task.pay == 3 and [row["reward_rent"] for row in kept.metrics] == [-25, -25]
    assert weights(kept)[0] == 256
    np.testing.assert_allclose(weights(kept)[1], learnt, atol=1e-4)
    assert mcpjax.Run(known / "earlier/1").metrics[-1]["reward_rent"] == -1
    assert all(
        (known / "earlier/1" / k.relative_to(known)).read_bytes() == x for k, x in old.items()
    )
    with np.load(known / "policies/best.npz") as best:
        assert best["score"] < -250
    assert probes.train(known, **FAST).metrics == kept.metrics, "it is an ordinary run"
    with pytest.raises(UsageError, match="minibatches"):
        probes.train(known, restart=True, **FAST, ppo={"minibatches": 7})
    assert not (known / "earlier/2").exists()
    assert weights(probes.train(known, restart=True, **FAST, ppo={"learning_rate": 1e-6}))[0] == 128
    assert (known / "earlier/2/checkpoints/128").exists()


def test_groups_that_changed_places_are_refused_without_a_fingerprint(run, capsys):
    cart(observe=swapped)
    assert main(["eval", "run"]) == 2
    expected = "(where 1, speed 1, goal 1), but the task's observations have size 3 (goal"
    assert expected in capsys.readouterr().err
    for keep in (False, True):
        with pytest.raises(UsageError, match=r"do not fit it\. Give --restart"):
            probes.train(run, keep_weights=keep, **FAST | {"steps": 256})


@pytest.mark.slow
def test_a_sound_checkpoint_that_no_longer_fits_is_not_called_damaged(run):
    cart(observe=lambda self, state: Cart.observe(self, state) | {"privileged": state.qpos})
    with pytest.raises(UsageError, match=r"has changed.*its checkpoint has no .*priv") as refusal:
        probes.train(run, **FAST | {"steps": 192, "eval.every": 0})
    assert "damaged" not in str(refusal.value) and "Delete" not in str(refusal.value)


@pytest.mark.slow
def test_a_score_and_a_new_run_say_what_is_not_as_it_was(known, capsys):
    cart(reward=paying(-25))
    assert main(["eval", "run", "--episodes", "2"]) == 2
    assert "the code of reward 'rent' differs" in capsys.readouterr().err
    with pytest.raises(UsageError, match=r"--task\.name cart"):
        mcpjax.rollout(known)
    assert mcpjax.rollout(known, task="cart")[0].info["reward_rent"][0] == -25
    with pytest.raises(UsageError, match=r"robot that differs: the control step was 0\.1 s, and"):
        probes.train("new", init=known, **FAST | {"task.substeps": 10})
    assert not Path("new").exists()


def test_under_another_jax_an_edit_outside_the_class_is_noticed():
    before = of(reward=paying(-1)) | {"jax": "0.1"}
    assert changes(before, of(reward=paying(-1))) == []
    assert "reward 'rent' differs" in changes(before, of(reward=paying(-2)))[0]


def test_an_edit_behind_a_condition_of_rank_scores_is_noticed():
    def ranked(name):
        return of(rank_scores=lambda _, x: -1e9 if x["diverged"] else x[name])

    assert changes(ranked("return_mean"), ranked("return_mean")) == []
    assert changes(ranked("return_mean"), ranked("length_mean")) == [
        "the code of rank_scores differs"
    ]


@pytest.mark.slow
def test_an_edited_network_does_not_play_the_old_weights(monkeypatch):
    def define(scale):
        class Scaled(mcpjax.Network):
            def init(self, key):
                return {"w": jnp.ones((2, 1))}

            def __call__(self, weights, obs):
                return scale * obs @ weights["w"], jnp.zeros(1)

        monkeypatch.setitem(NETWORKS, "scaled", Scaled)

    define(1.0)
    run = probes.train("run", steps=64, policy={"kind": "scaled"}, eval={"every": 0})
    assert run.policy()
    define(0.1)
    for use in (mcpjax.load, mcpjax.evaluate, lambda run: mcpjax.export(run, "a.onnx")):
        with pytest.raises(UsageError, match="The code of Scaled has changed"):
            use(run)


@pytest.mark.slow
def test_kept_weights_survive_a_stop_before_the_first_save(finished, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    shutil.copytree(finished, "run")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("mcpjax.api.launch.run_plans", stop)
        probes.train("run", keep_weights=True)
    probes.train("run")
    assert RunFolder.open("run").manifest()["weights"] == {"from": "earlier/1", "steps": 640}


def test_an_export_has_the_ranges_that_the_policy_was_trained_with(known):
    assert main(["export", "run", "--onnx", "cart.onnx"]) == 0
    found = {x.key: json.loads(x.value) for x in onnx.load("cart.onnx").metadata_props}
    assert found["actuators"] == [{"name": "push", "ctrlrange": [-10, 30]}]
    assert found["control_step"] == pytest.approx(0.1)
