"""The whole package in a Python for Windows, under Wine. `.ci/platforms windows` runs this."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

import mcpjax

pytestmark = pytest.mark.emulated
RUNTIMES = "ucrtbase,msvcp140,msvcp140_1,msvcp140_2,vcruntime140,vcruntime140_1"
"""NumPy and MuJoCo crash with Wine's own versions of these, so Python's copies are loaded."""
OUT = "my runs/fourmi légère"
MCPJAX = "-m", "mcpjax"
LOCKING = """
import _winapi, os, mcpjax

def watch(row):
    global handle
    if row["step"] == 640:
        # As Excel does, it lets other programs only read the file.
        access, shared = _winapi.GENERIC_READ | _winapi.GENERIC_WRITE, 1
        handle = _winapi.CreateFile("car/metrics.csv", access, shared, 0, 3, 0, 0)
    if row["step"] == 1280:
        print(os.path.exists("car/metrics.waiting.csv"))
        _winapi.CloseHandle(handle)

batch = {"envs": 8, "rollout_steps": 8}
quiet = {"eval": {"every": 0}, "normalize": {"warmup_steps": 0}}
mcpjax.train("mlp", "car", task="mountain-car", ppo=batch, steps=2560, callback=watch, **quiet)
print(os.path.exists("car/metrics.waiting.csv"))
"""


@pytest.fixture
def windows():
    """Give a function that runs Python with its arguments, and returns both output streams."""
    platforms = Path(os.environ["PLATFORMS"])
    inherited = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
    env = inherited | {
        "LC_ALL": "C.UTF-8",
        "WINEPREFIX": str(platforms / "wine"),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": f"mscoree,mshtml,winedbg.exe=d;{RUNTIMES}=n,b",
    }

    def wine(*command):
        done = subprocess.run(["wine", *command], env=env, input=b"", capture_output=True)
        streams = [x.decode("cp1252") for x in (done.stdout, done.stderr)]
        assert done.returncode == 0, streams[1]
        return streams

    wine("winecfg", "-v", "win10")
    # TensorStore needs one function of a library that Wine 8 lacks.
    Path("random.def").write_text("EXPORTS ProcessPrng = advapi32.SystemFunction036")
    library = platforms / "wine/drive_c/windows/system32/bcryptprimitives.dll"
    if not library.exists():
        linker = ["ld", "-m", "i386pep", "--shared", "-e", "0", "random.def", "-o", library]
        subprocess.run(linker, check=True)
    yield lambda *arguments: wine(platforms / "windows/python.exe", *arguments)
    subprocess.run(["wineserver", "--kill"], env=env, check=False)


def test_a_run_trains_saves_resumes_and_is_evaluated(windows):
    train = *MCPJAX, "train", "ant-sprint", "--out", OUT, "--eval.episodes", "4"
    _, said = windows(*train, "--steps", "20480")
    assert re.search(r"on \d+ cores? with (AVX|SSE)", said) and "on the vector engine" in said
    _, said = windows(*train, "--steps", "40960")
    assert f"Resuming ant-sprint at step 20,480 in {OUT}".replace("/", "\\") in said
    scores = json.loads(windows(*MCPJAX, "eval", OUT, "--episodes", "2", "--json")[0])
    run = mcpjax.Run(OUT)
    assert [row["step"] for row in run.metrics] == list(range(2048, 40961, 2048))
    # Linux opens the run too, and the robot, which hardly moves yet, earns the same there.
    here = mcpjax.evaluate(run, episodes=2)
    assert scores["return_mean"] == pytest.approx(here["return_mean"], rel=0.1)


def test_quick_updates_go_on_while_the_metrics_are_open_in_another_program(windows):
    """An update is shorter here than a tick of the clock that `time.monotonic` reads."""
    Path("script.py").write_text(LOCKING)
    assert windows("script.py")[0].split() == ["True", "False"]
    rows = mcpjax.Run("car").metrics
    assert len(rows) == len(Path("car/metrics.csv").read_text().splitlines()) - 1 == 40
    assert len({row["steps_per_second"] for row in rows}) > 35
