import ctypes.util
import gc
import os
import signal
import sys

import jax
import pytest

from mcpjax.config import catalogue
from mcpjax.config.catalogue import TASKS
from tests import probes

# MuJoCo C and the scores need the CPU, whatever else the tests are to run on.
_platforms = [*os.environ.get("JAX_PLATFORMS", "").split(","), "cpu"]
os.environ["JAX_PLATFORMS"] = ",".join(dict.fromkeys(filter(None, _platforms)))
jax.config.update("jax_platforms", os.environ["JAX_PLATFORMS"])
jax.config.update("jax_num_cpu_devices", 2)
# The tests' programs are tiny, so nearly all of their time would go into optimising them.
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"
jax.config.update("jax_disable_most_optimizations", True)
_flags = [os.environ.get("XLA_FLAGS", ""), "--xla_cpu_parallel_codegen_split_count=1"]
if jax.__version_info__ < (0, 11):
    # The older emitters compile in under half the time. JAX 0.12 aborts on this flag.
    _flags.append("--xla_cpu_use_fusion_emitters=false")
os.environ["XLA_FLAGS"] = " ".join(_flags).strip()
# Tracing makes so many objects that the default spends a twentieth of the time collecting.
gc.set_threshold(100_000)
# A shell starts a background job with Ctrl-C ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Under nohup, subprocesses would inherit an ignored SIGHUP. They do not inherit a handler.
if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN:
    signal.signal(signal.SIGHUP, lambda *_: None)


@pytest.fixture(scope="session", autouse=True)
def compile_cache(tmp_path_factory):
    """One cache for the suite's workers and their subprocesses, and none of the user's."""
    from mcpjax.caches import use_compile_cache

    root = tmp_path_factory.getbasetemp()
    shared = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root
    os.environ["XDG_CACHE_HOME"] = str(shared / "cache")
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.2"
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
    use_compile_cache()


@pytest.fixture(scope="session", autouse=True)
def probe_tasks():
    probes.allow_ignored_settings()


@pytest.fixture(autouse=True)
def unoptimised_warp(request):
    if "warp" in request.node.name:
        import warp

        warp.config.optimization_level = 0


@pytest.fixture(autouse=True)
def no_earlier_programs():
    """A test may patch what an earlier test's programs were traced from."""
    from mcpjax.runs.reuse import forget_programs

    forget_programs()


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def own_catalogue(monkeypatch):
    before = dict(TASKS)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(catalogue, "LISTENERS", [])
    yield
    before |= {k: x for k, x in TASKS.items() if k in catalogue.shipped_tasks()}
    TASKS.clear()
    TASKS.update(before)


@pytest.fixture
def opengl():
    if sys.platform == "linux" and not any(map(ctypes.util.find_library, ("EGL", "OSMesa"))):
        pytest.skip("this machine has neither EGL nor OSMesa")


@pytest.fixture(scope="session")
def finished(tmp_path_factory, probe_tasks):
    """Ten updates on the target probe. Copy it before changing it."""
    return probes.train(tmp_path_factory.mktemp("finished") / "run")


@pytest.fixture(scope="session")
def gated(tmp_path_factory, probe_tasks):
    """The same with an MCP."""
    return probes.train(tmp_path_factory.mktemp("gated") / "run", policy={"kind": "mcp"})


@pytest.fixture(scope="session")
def transferred(tmp_path_factory, gated):
    out = tmp_path_factory.mktemp("transferred") / "run"
    return probes.train(out, policy={"kind": "mcp"}, primitives=gated, ppo=probes.CONSTANT)


@pytest.fixture(scope="session")
def stacking(tmp_path_factory, probe_tasks):
    out = tmp_path_factory.mktemp("stacking") / "run"
    policy = {"kind": "mcp", "single_log_std": True}
    return probes.train(out, policy=policy, normalize={"frames": 3})


@pytest.fixture(scope="session")
def skilled(tmp_path_factory, probe_tasks):
    """Four METRA skills that have learnt to cross the field."""
    settings = probes.on_field(
        "metra", steps=6400, ppo={"learning_rate": 0.01}, eval={"every": 3200}
    )
    settings |= {"discovery.directions": "circle", "seed": 1}
    return probes.train(tmp_path_factory.mktemp("skilled") / "run", **settings)


@pytest.fixture(scope="session")
def selecting(tmp_path_factory, skilled):
    """A selector that has learnt to use them, five steps at a time."""
    settings = {"task.name": "field", "skills": skilled, "skill_steps": 5, "steps": 16_000}
    settings |= {"ppo.learning_rate": 0.01, "eval.every": 16_000}
    return probes.train(tmp_path_factory.mktemp("selecting") / "run", **settings)
