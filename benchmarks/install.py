"""Install a wheel, and this repository's git URL, each from nothing, and train somewhere else."""

import json
import shutil
import subprocess
import sys
import tempfile
import time
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def try_out(requirement: str, folder: Path) -> None:
    began = time.perf_counter()
    venv.create(folder / "env", with_pip=True)
    programs = folder / "env" / "bin"
    subprocess.run([programs / "pip", "install", "--quiet", requirement], check=True)
    installing = time.perf_counter() - began

    def mcpjax(line: str) -> bytes:
        return subprocess.check_output([programs / "mcpjax", *line.split()], cwd=folder)

    mcpjax("train ant-mcp --steps 50k")
    trained, shipped = (
        json.loads(mcpjax(f"eval {run} --json --episodes 4"))["return_mean"]
        for run in ("runs/ant-mcp", "pretrained:ant-mcp")
    )
    shutil.copytree(ROOT / "examples", folder / "mine")
    mcpjax("train mcp --import mine/tripod.py --task.name tripod --steps 100k")
    own = json.loads(mcpjax("eval runs/tripod-mcp --import mine/tripod.py --json"))["return_mean"]
    print(
        f"{folder.name}: installed in {installing:.0f} s; return {trained:,.0f} after 50k steps, "
        f"{shipped:,.0f} for the pretrained policy, and {own:,.0f} for the tripod after 100k",
        flush=True,
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        build = [sys.executable, "-m", "build", "--outdir", scratch, str(ROOT)]
        subprocess.run(build, check=True, stdout=subprocess.DEVNULL)
        (wheel,) = Path(scratch).glob("*.whl")
        try_out(str(wheel), Path(scratch, "wheel"))
        try_out(f"git+{ROOT.as_uri()}", Path(scratch, "git"))


if __name__ == "__main__":
    main()
