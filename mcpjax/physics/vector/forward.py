"""One control step: the forward dynamics of each substep, and what the last one measures."""

from typing import Any, NamedTuple

import mujoco

from mcpjax.lanes.control import if_any, loop
from mcpjax.lanes.memory import Variable
from mcpjax.lanes.values import Condition, Scalar, Scalars, where
from mcpjax.physics.engine import Physics, blank_fields
from mcpjax.physics.vector import smooth
from mcpjax.physics.vector.actuation import (
    Actuation,
    clamp_controls,
    fwd_actuation,
)
from mcpjax.physics.vector.algebra import zeros
from mcpjax.physics.vector.collision.driver import Collisions
from mcpjax.physics.vector.constraint import make_rows
from mcpjax.physics.vector.derived import DERIVERS
from mcpjax.physics.vector.integrators import Integrated, euler, rungekutta4
from mcpjax.physics.vector.model import Model
from mcpjax.physics.vector.passive import passive
from mcpjax.physics.vector.sensor import Sensors, blank_readings
from mcpjax.physics.vector.smooth import Data
from mcpjax.physics.vector.solver.contacts import Contacts, Materials
from mcpjax.physics.vector.solver.solve import solve
from mcpjax.physics.vector.tendon import tendon


class Stepped(NamedTuple):
    """The result of a control step. The readings are those of the last substep's start."""

    physics: Physics
    sensordata: Scalars
    cfrc_ext: Scalars
    derived: dict[str, Scalars]
    unconverged: Scalar
    """How many of the step's constraint solves stopped before they had converged."""
    overflowed: Scalar
    """1 if the step had more contacts than there is room for, and otherwise 0."""


def step(
    source: mujoco.MjModel,
    substeps: int,
    derived: tuple[str, ...],
    physics: Any,
    ctrl: Scalars,
    overrides: Any,
) -> Stepped:
    """Hold `ctrl` for `substeps` physics steps."""
    m = Model(source, overrides)
    dynamics, state = _Dynamics(m, physics, ctrl, derived), Variable(Integrated(*physics[:3]))
    integrate = rungekutta4 if m.opt.integrator == mujoco.mjtIntegrator.mjINT_RK4 else euler
    for substep in loop(substeps):
        state.set(integrate(dynamics, state.get(), substep.as_value() >= substeps - 1))
    after = physics._replace(**state.get()._asdict(), qacc_warmstart=dynamics.qacc.get())
    sensordata, cfrc_ext = dynamics.readings.get()
    fields = {name: x.get() for name, x in dynamics.derived.items()}
    return Stepped(
        after, sensordata, cfrc_ext, fields, dynamics.unconverged.get(), dynamics.overflowed.get()
    )


class _Dynamics:
    """What all substeps share: the controls, the warm start, and a place for the readings."""

    def __init__(self, m: Model, physics: Any, ctrl: Scalars, derived: tuple[str, ...]) -> None:
        self.m, self._physics = m, physics
        self._ctrl = Variable(clamp_controls(m, ctrl), seldom_used=True)
        self._masses, self._collisions = smooth.link_masses(m), Collisions(m)
        self._materials = Materials(self._collisions)
        self.overflowed = Variable(0.0, seldom_used=True)
        self._solves, self.unconverged = Variable(0.0), Variable(0.0, seldom_used=True)
        self.qacc = Variable(physics.qacc_warmstart, seldom_used=True)
        self.readings = Variable(blank_readings(m), seldom_used=True)
        blanks = blank_fields(m.source, derived).items()
        self.derived = {name: Variable(zeros(*x.shape), seldom_used=True) for name, x in blanks}

    def forward(
        self, state: Integrated, sensing: Condition, deriving: Condition
    ) -> tuple[Data, Actuation, Scalars]:
        d = Data(self.m, self._physics._replace(**state._asdict()), self._masses)
        d.tendons = [tendon(d, index) for index in range(self.m.ntendon)]
        actuation = fwd_actuation(d, self._ctrl.get())
        qfrc_smooth = passive(d) + actuation.qfrc - smooth.to_joints(d, smooth.rne(d))
        contacts = Contacts(d, self._collisions, self._materials)
        self.overflowed.set(where(contacts.found.overflowed, 1.0, self.overflowed.get()))
        qacc, unconverged, forces = solve(
            d, make_rows(d), contacts, qfrc_smooth, self.qacc.get(), self._solves.get()
        )
        self.qacc.set(qacc)
        self._solves.add(1.0)
        self.unconverged.add(where(unconverged, 1.0, 0.0))
        with if_any(sensing):
            self.readings.set(Sensors(d, actuation, contacts, forces(), qacc).read())
        if self.derived:
            with if_any(deriving):
                sensors = Sensors(d, actuation, contacts, forces(), qacc)
                for name, field in self.derived.items():
                    field.set(DERIVERS[name](sensors))
        return d, actuation, qacc
