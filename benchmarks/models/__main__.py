"""The vector engine beside MuJoCo C on published models: acceptance, agreement and speed.

Each model runs in its own process, on one core and with an empty cache. Both engines step the same
shuffled states from episodes of random controls, and both solve to convergence. A file NAME.json
beside NAME.xml may give `substeps`, and the `qpos` and `ctrl` to start from. Without it, a control
step is 20 ms and episodes start from the first keyframe.
"""

import argparse
import json
import os
import queue
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks import machine
from benchmarks.models import report, sources
from mcpjax.runs.files import write_atomically

_PINNED = (
    "import os, runpy, sys; core = int(sys.argv.pop(1)); "
    "hasattr(os, 'sched_setaffinity') and os.sched_setaffinity(0, [core]); "
    "runpy.run_module('benchmarks.models.measure', run_name='__main__')"
)
"""JAX counts the cores when it is imported, so the process is pinned before that."""


def measured(source: str, core: int, arguments: argparse.Namespace) -> report.Measured:
    given = core, source, arguments.states, arguments.baseline or ""
    with tempfile.TemporaryDirectory() as cache:
        env = os.environ | {"XDG_CACHE_HOME": cache, "JAX_PLATFORMS": "cpu"}
        command = [sys.executable, "-c", _PINNED, *map(str, given)]
        ended = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    if ended.returncode:
        return {"error": ended.stderr.strip().rpartition("\n")[2] or f"status {ended.returncode}"}
    return json.loads(ended.stdout.splitlines()[-1])


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.models", description=__doc__)
    add = parser.add_argument
    add("places", nargs="*", help=f"MJCF files, folders, {' or '.join(sources.LIBRARIES)}")
    add("--only", nargs="+", default=[""], help="measure the models whose names contain these")
    add(
        "--out",
        type=Path,
        help="a JSON file for the results. The models that it has are shown and not measured again",
    )
    add("--again", action="store_true", help="measure the chosen models even if --out has them")
    add("--baseline", type=os.path.abspath, help="another checkout of mcpjax, to time as well")
    add("--states", type=int, default=1024, help="control steps for each model")
    add("--jobs", type=int, default=1, help="models to measure at once, each on its own core")
    arguments = parser.parse_args(argv)
    if not (arguments.places or (arguments.out and arguments.out.exists())):
        parser.error("Give models to measure, or as --out a file of results to show.")
    return arguments


def main(argv: Sequence[str] | None = None) -> None:
    arguments = parse(argv)
    out, results = arguments.out, {"machine": machine.describe(), "models": {}}
    if out and out.exists():
        results = json.loads(out.read_text())
    models = results["models"]
    waiting = {
        name: source
        for name, source in sources.find(arguments.places)
        if any(part in name for part in arguments.only)
        and (arguments.again or name not in models or "error" in models[name])
    }
    cores: queue.SimpleQueue[int] = queue.SimpleQueue()
    for core in os.sched_getaffinity(0) if sys.platform == "linux" else range(arguments.jobs):
        cores.put(core)

    def on_a_free_core(source: str) -> report.Measured:
        core = cores.get()
        try:
            return measured(source, core, arguments)
        finally:
            cores.put(core)

    print(f"{results['machine']}\n\n{report.HEADINGS}", flush=True)
    for name in sorted(models.keys() - waiting.keys()):
        print(report.row(name, models[name]), flush=True)
    with ThreadPoolExecutor(arguments.jobs) as workers:
        for name, found in zip(waiting, workers.map(on_a_free_core, waiting.values()), strict=True):
            models[name] = found
            print(report.row(name, found), flush=True)
            if out:
                write_atomically(out, json.dumps(results, indent=1) + "\n")
    print(f"\n{report.summary(models)}")


if __name__ == "__main__":
    main()
