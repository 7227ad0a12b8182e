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


@pytest.fixture
def windows():
    """Give a function that runs `mcpjax` with its arguments, and returns both output streams."""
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
    yield lambda *arguments: wine(platforms / "windows/python.exe", "-m", "mcpjax", *arguments)
    subprocess.run(["wineserver", "--kill"], env=env, check=False)


def test_a_run_trains_saves_resumes_and_is_evaluated(windows):
    train = "train", "ant-sprint", "--out", OUT, "--eval.episodes", "4"
    _, said = windows(*train, "--steps", "20480")
    assert re.search(r"on \d+ cores? with (AVX|SSE)", said) and "on the vector engine" in said
    _, said = windows(*train, "--steps", "40960")
    assert f"Resuming ant-sprint at step 20,480 in {OUT}".replace("/", "\\") in said
    scores = json.loads(windows("eval", OUT, "--episodes", "2", "--json")[0])
    run = mcpjax.Run(OUT)
    assert [row["step"] for row in run.metrics] == list(range(2048, 40961, 2048))
    # Linux opens the run too, and the robot, which hardly moves yet, earns the same there.
    here = mcpjax.evaluate(run, episodes=2)
    assert scores["return_mean"] == pytest.approx(here["return_mean"], rel=0.1)


def test_an_update_may_be_shorter_than_a_tick_of_the_clock(windows):
    quick = "--task.name", "mountain-car", "--ppo.envs", "8", "--steps", "20k", "--eval.every", "0"
    windows("train", "mlp", *quick, "--out", "car")
    rates = [row["steps_per_second"] for row in mcpjax.Run("car").metrics]
    assert len(set(rates)) > 0.9 * len(rates)
