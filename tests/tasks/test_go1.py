"""The Go1: its model beside MuJoCo Playground's, and its shipped policy on both."""

import json

import mujoco
import numpy as np
import pytest

from benchmarks import playground_go1
from mcpjax.cli.main import main
from mcpjax.tasks.go1 import Go1Joystick


def test_the_model_has_the_published_masses_lengths_and_servos():
    models, found = (Go1Joystick().model, playground_go1.playground_model()), []
    for model in models:
        data, inertia = mujoco.MjData(model), np.zeros((model.nv, model.nv))
        data.qpos[3:] = model.key("home").qpos[3:]
        mujoco.mj_forward(model, data)
        mujoco.mj_fullM(model, data, inertia)
        found.append((inertia.diagonal(), [data.site(x).xpos for x in Go1Joystick.feet]))
    np.testing.assert_allclose(*(x[0] for x in found), rtol=0.03)
    np.testing.assert_allclose(*(x[1] for x in found), atol=1e-6)
    fields = "jnt_range dof_damping dof_frictionloss actuator_forcerange actuator_biasprm"
    for name in fields.split():
        np.testing.assert_allclose(*(getattr(model, name) for model in models), err_msg=name)


@pytest.mark.slow
def test_the_pretrained_policy_follows_commands(capsys):
    assert (
        main(["eval", "pretrained:go1-joystick", "--json", "--episodes=4", "--task.push=30"]) == 0
    )
    printed = capsys.readouterr()
    scores = json.loads(printed.out)
    assert scores["velocity_error_mean"] < 0.2 and scores["terminated_rate"] == 0
    assert "changed" not in printed.err


@pytest.mark.slow
def test_as_onnx_it_trots_on_playgrounds_model():
    found = playground_go1.play("pretrained:go1-joystick", episodes=4)
    assert found["error"] < 0.2 and found["falls"] == 0 and found["trot"] > 0.7
