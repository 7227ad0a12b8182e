"""What the vector engine supports. Whatever is not listed here is refused by name.

Every field of the model is looked at. One that is not listed must be empty, 0 or -1, so a feature
that a later MuJoCo adds cannot be ignored in silence either.
"""

from collections.abc import Iterator
from typing import Any

import mujoco
import numpy as np

from mcpjax.physics import hidden_state
from mcpjax.physics.vector import contact_sensor, rangefinder, ray
from mcpjax.physics.vector.collision.narrow_phase import in_lanes
from mcpjax.physics.vector.collision.native import MIN_MEMORY
from mcpjax.physics.vector.collision.pairs import MESH, count_pairs, geom_pairs
from mcpjax.physics.vector.model import Model
from mcpjax.physics.vector.sensor import READERS

MAX_DOFS = 128
"""The code grows with this times the depth of the tree, and so does the time to compile it."""
MAX_PAIRS = 65_536
"""The time to trace the step grows with this. A terrain counts as one geom."""
OVERRIDABLE = frozenset(
    """body_mass body_inertia body_ipos body_subtreemass body_invweight0 dof_armature dof_damping
    dof_frictionloss dof_invweight0 dof_M0 jnt_stiffness geom_friction pair_friction
    tendon_invweight0 actuator_gainprm actuator_biasprm actuator_gear actuator_forcerange
    jnt_actfrcrange qpos0 geom_solref pair_solref""".split()  # noqa: SIM905
)
"""The fields that may differ between environments."""

_FIELDS = {
    "": "qpos0 qpos_spring mapM2M mapM2D mapD2M",
    "body": """parentid rootid weldid mocapid jntnum jntadr dofnum dofadr treeid geomnum geomadr
        simple sameframe pos quat ipos iquat mass subtreemass inertia invweight0 gravcomp margin
        user contype conaffinity bvhadr bvhnum""",
    "jnt": """type qposadr dofadr bodyid group limited actfrclimited actgravcomp solref solimp
        pos axis stiffness range actfrcrange margin user actuatorid""",
    "dof": """bodyid jntid parentid treeid Madr simplenum solref solimp frictionloss armature
        damping invweight0 M0 length""",
    "geom": """type contype conaffinity condim bodyid dataid matid group priority sameframe
        castshadow solref solimp size aabb rbound pos quat friction margin gap fluid user
        rgba""",
    "site": "type bodyid dataid matid group sameframe size pos quat user rgba",
    "pair": "dim geom1 geom2 signature solref solreffriction solimp margin gap friction",
    "exclude": "signature",
    "eq": "type obj1id obj2id objtype active0 solref solimp data",
    "tendon": """type adr num matid group treenum treeid limited width solref_lim solimp_lim
        solref_fri solimp_fri range margin stiffness damping frictionloss lengthspring length0
        invweight0 actfrclimited actfrcrange user rgba actuatorid""",
    "wrap": "type objid prm",
    "actuator": """trntype dyntype gaintype biastype ctrladr ctrlnum ctrlspec outadr outnum
        actadr actnum trnid dynprm gainprm biasprm actlimited actrange actearly group user
        forcelimited forcerange ctrllimited ctrlrange gear acc0 length0 lengthrange""",
    # MuJoCo only stores a sensor's noise, and adds none.
    "sensor": """type datatype needstage objtype objid reftype refid intprm dim adr cutoff noise
        user""",
    "opt": """timestep impratio gravity magnetic integrator cone fricmix solmix disableflags
        enableflags solver iterations tolerance ls_iterations ls_tolerance jacobian
        noslip_iterations noslip_tolerance ccd_tolerance ccd_iterations sleep_tolerance
        sdf_initpoints sdf_iterations o_margin o_solref o_solimp o_friction density viscosity wind
        disableactuator""",
}
"""Fields that the step reads, that follow from those, or that act only through a refused one."""
_INERT = """B D M ten tree bvh oct cam light mesh skin hfield tex mat key name names numeric text
    tuple"""
"""Whole families of fields that are bookkeeping or looks. Meshes act only through their pairs."""
_HIDDEN = """actuator_history actuator_historyadr actuator_delay actuator_plugin sensor_history
    sensor_historyadr sensor_delay sensor_interval sensor_plugin body_plugin geom_plugin
    jnt_springyield jnt_plasticadr tendon_springyield tendon_plasticadr"""
"""Fields of the features that `hidden_state.users` names."""
_VALUES = {
    "opt_integrator": ("the integrator", mujoco.mjtIntegrator, "euler implicit implicitfast rk4"),
    "opt_cone": ("the friction cone", mujoco.mjtCone, "pyramidal elliptic"),
    "opt_fricmix": ("the fricmix", mujoco.mjtFricMix, "max min geometric"),
    "opt_solmix": ("the solmix", mujoco.mjtSolMix, "average"),
    "jnt_type": ("the joint type", mujoco.mjtJoint, "free ball slide hinge"),
    "tendon_type": ("the tendon type", mujoco.mjtTendon, "fixed spatial"),
    "wrap_type": ("tendons around a", mujoco.mjtWrap, "joint pulley site sphere cylinder"),
    "eq_type": ("the equality type", mujoco.mjtEq, "connect weld joint tendon"),
    "actuator_trntype": ("the transmission", mujoco.mjtTrn, "joint jointinparent tendon site"),
    "actuator_dyntype": ("the dyntype", mujoco.mjtDyn, "none integrator filter filterexact"),
    "actuator_gaintype": ("the gaintype", mujoco.mjtGain, "fixed affine"),
    "actuator_biastype": ("the biastype", mujoco.mjtBias, "none affine"),
    "sensor_type": ("the sensor", mujoco.mjtSensor, " ".join(READERS)),
}
_FLAGS = {
    "disable": (
        mujoco.mjtDisableBit,
        """constraint equality frictionloss limit contact spring damper gravity clampctrl warmstart
        filterparent refsafe midphase eulerdamp nativeccd island multiccd
        actuation sensor autoreset""",
    ),
    "enable": (mujoco.mjtEnableBit, "energy fwdinv invdiscrete"),
}
_SITE = int(mujoco.mjtObj.mjOBJ_SITE)
_WORDS = {
    "flex": "flexes",
    "flexedge": "flexes",
    "flexelem": "flexes",
    "flexvert": "flexes",
    "efmC": "flexes",
    "plugin": "plugins",
    "cap": "capstan friction",
    "wrap_capstan": "capstan friction",
    "tendon_capadr": "capstan friction",
    "tendon_capnum": "capstan friction",
    "tendon_slipadr": "capstan friction",
}
"""Only for messages, where a field's own name would say little."""


def refusal(model: mujoco.MjModel, on_cuda: bool = False) -> str:
    """Empty if the model is supported."""
    lacking = ", ".join(unsupported(model, on_cuda))
    return lacking and f"The vector engine does not support {lacking}."


def unsupported(model: mujoco.MjModel, on_cuda: bool = False) -> list[str]:
    """All that the model uses and the engine lacks, in words."""
    found = [*hidden_state.users(model), *_fields(model), *_values(model)]
    found += [*_tendons(model), *_actuators(model), *_sensors(model, on_cuda)]
    if not 0 < model.nv <= MAX_DOFS:
        found.append(f"models with {model.nv} degrees of freedom (it takes 1 to {MAX_DOFS})")
    return list(dict.fromkeys([*found, *_collisions(Model(model, {}), on_cuda)]))


def _fields(model: mujoco.MjModel) -> Iterator[str]:
    listed = {
        f"{family}_{name}".lstrip("_")
        for family, names in _FIELDS.items()
        for name in names.split()
    }
    listed |= set(_HIDDEN.split() if hidden_state.users(model) else ())
    arrays = {name: x for name in dir(model) if isinstance(x := getattr(model, name), np.ndarray)}
    options = {f"opt_{name}": getattr(model.opt, name) for name in dir(model.opt)}
    for name, value in (arrays | options).items():
        family = name.partition("_")[0]
        private = name.removeprefix("opt_").startswith("_")
        if name in listed or family in _INERT.split() or private or callable(value):
            continue
        values = np.asarray(value)
        blank = (values == 0).all() or (values.dtype.kind == "i" and (values == -1).all())
        if not blank:
            yield _WORDS.get(name) or _WORDS.get(family) or name.replace("opt_", "the option ")


def _values(model: mujoco.MjModel) -> Iterator[str]:
    for field, (what, enum, supported) in _VALUES.items():
        owner = model.opt if field.startswith("opt_") else model
        used = {_name(enum, x) for x in np.ravel(getattr(owner, field.removeprefix("opt_")))}
        yield from (f"{what} {name}" for name in sorted(used - set(supported.split())))
    for verb, (enum, supported) in _FLAGS.items():
        flags = getattr(model.opt, f"{verb}flags")
        used = {_name(enum, 1 << bit) for bit in range(31) if flags >> bit & 1}
        yield from (f'the flag {name}="{verb}"' for name in sorted(used - set(supported.split())))


def _tendons(model: mujoco.MjModel) -> Iterator[str]:
    obstacles = int(mujoco.mjtWrap.mjWRAP_SPHERE), int(mujoco.mjtWrap.mjWRAP_CYLINDER)
    is_geom = np.isin(model.wrap_type, obstacles)
    if (is_geom[1:] & is_geom[:-1]).any():
        yield "tendons around several geoms with no site between them"


def _actuators(model: mujoco.MjModel) -> Iterator[str]:
    stateful = model.actuator_dyntype != mujoco.mjtDyn.mjDYN_NONE
    single = (model.actuator_ctrlnum == 1) & (model.actuator_outnum == 1)
    if not (single & (model.actuator_actnum == stateful)).all():
        yield "actuators with several inputs, outputs or activations"


def _sensors(model: mujoco.MjModel, on_cuda: bool) -> Iterator[str]:
    for sensor in map(model.sensor, range(model.nsensor)):
        kind = _name(mujoco.mjtSensor, sensor.type[0])
        objects = (sensor.objtype[0], sensor.objid[0]), (sensor.reftype[0], sensor.refid[0])
        for what, index in objects:
            if what == mujoco.mjtObj.mjOBJ_CAMERA.value and kind in READERS:
                yield from _camera_sensor(model, kind, index)
        what, index = objects[kind == "insidesite"]
        is_zone = kind in ("touch", "contact", "insidesite") and what == _SITE
        if is_zone and (shape := model.site_type[index]) not in ray.SOLIDS:
            yield f"{kind} sensors on a {_name(mujoco.mjtGeom, shape)}"
        if kind == "contact":
            data, reduction, _ = model.sensor_intprm[sensor.id, :3]
            if data >> len(contact_sensor.FIELDS) or reduction >= len(contact_sensor.REDUCTIONS):
                yield "contact sensors with data or reductions that MuJoCo 4.2 lacks"
    if mujoco.mjtSensor.mjSENS_RANGEFINDER.value in model.sensor_type:
        for shape in sorted(rangefinder.visible_geoms(Model(model, {}))):
            if shape > MESH or (on_cuda and shape in rangefinder.IN_MUJOCO):
                place = "" if shape > MESH else " on a GPU"
                yield f"rangefinders that see {_name(mujoco.mjtGeom, shape)} geoms{place}"


def _camera_sensor(model: mujoco.MjModel, kind: str, camera: int) -> Iterator[str]:
    if kind == "rangefinder":
        yield "rangefinders on a camera"
    elif (mode := _name(mujoco.mjtCamLight, model.cam_mode[camera])) != "fixed":
        yield f'sensors on a camera with mode="{mode}"'


def _collisions(m: Model, on_cuda: bool) -> Iterator[str]:
    if (count := count_pairs(m)) > MAX_PAIRS:
        yield f"models with {count:,} pairs of geoms that can collide (it takes {MAX_PAIRS:,})"
        return
    for types in sorted({pair.types for pair in geom_pairs(m)}):
        shapes = "-".join(_name(mujoco.mjtGeom, kind) for kind in types)
        if types[1] > MESH:
            yield f"{shapes} collisions"
        elif on_cuda and not in_lanes(m, types):
            yield f"{shapes} collisions on a GPU"
        elif not in_lanes(m, types) and m.narena < MIN_MEMORY:
            yield f'{shapes} collisions with less than <size memory="{MIN_MEMORY // 1024}K"/>'


def _name(enum: Any, value: int) -> str:
    names = (name for name, member in enum.__members__.items() if int(member) == value)
    return next(names, f"_{value}").partition("_")[2].lower()
