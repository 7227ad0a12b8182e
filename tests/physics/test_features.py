"""No engine takes a feature of an MJCF and ignores it. `benchmarks.features` tries them all."""

import pytest

from benchmarks.features import TOLERANCE, largest_error, model_with
from mcpjax.errors import EngineFailure
from mcpjax.physics.choice import make_engine

HIDDEN = {
    "interpolated delay": "actuator's delay",
    "sensor interval": "interval",
    "sensor clock": "clock",
    "plugin": "plugins",
    "springyield": "springyield",
}
IGNORED_BY_MJX = {
    "actuator armature": "armature",
    "actuator damping": "damping",
    "polynomial springs": "polynomial stiffness, polynomial damping",
    "actuatorgroupdisable": "actuatorgroupdisable",
    "adhesion": "adhesion",
    "surfacevel": "surfacevel",
    "noslip": "noslip",
    "no dampers": "damper",
    "fluidshape": "fluidshape",
    "discrete": "discrete",
    "elliptic condim 1": "condim=1",
    "capsule on a cylinder": "capsule 'ball' with cylinder",
    "rangefinder data": "data other than dist",
    "rangefinder at a cylinder": "cylinders",
}
REFUSED = [(engine, *case) for engine in ("vector", "mjx", "warp") for case in HIDDEN.items()]
REFUSED += [("mjx", *case) for case in IGNORED_BY_MJX.items()]
REFUSED += [("warp", "box on a hfield", "a box on a height field")]
REFUSED += [("warp", "sensor framelinvel", "the sensor framelinvel")]


@pytest.mark.parametrize("feature", HIDDEN)
def test_native_carries_the_whole_state(feature):
    assert largest_error(feature, "native") < TOLERANCE / 100


@pytest.mark.parametrize(("engine", "feature", "name"), REFUSED)
def test_another_engine_refuses_by_name(engine, feature, name):
    with pytest.raises(EngineFailure, match=f"The {engine} engine.*{name}"):
        make_engine(engine, model_with(feature), 1, 8)
