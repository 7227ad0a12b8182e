"""Install from a wheel and from the git URL, and follow the README and the first tutorial.

Each way has a new environment and an empty folder outside the checkout. Every run is cut short.
"""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PAGES = ("README.md", "docs/tutorials/ant.md")
SHORTER = {"train": ["--steps", "200k"], "render": ["--steps", "20"]}


def blocks_of(page: Path) -> list[tuple[str, str]]:
    """The language and the text of each block, and of each command in a table."""
    found = re.findall(r"```(\w*)\n(.*?)```|\| `(mcpjax [^`]*)` \|", page.read_text(), re.DOTALL)
    return [("sh", cell) if cell else (language, text) for language, text, cell in found]


def follow(page: Path, programs: Path, folder: Path) -> int:
    """It gives the number of commands and programs that ran."""
    commands, script = list[list[str]](), list[str]()
    for language, text in blocks_of(page):
        if language == "toml":
            (folder / text.split()[1]).write_text(text)
        elif language == "python":
            script.append(text)
        elif language == "sh":
            parts = (shlex.split(x, comments=True) for x in re.split(r"\n|&&", text))
            commands += [[*x, *SHORTER.get(x[1], [])] for x in parts if x[:1] == ["mcpjax"]]
    commands.append(["python", "-c", "\n".join(script)])
    for program, *arguments in commands:
        env = os.environ | {"XDG_CACHE_HOME": str(folder.parent / "cache"), "PYTHONPATH": ""}
        options = {"cwd": folder, "env": env, "capture_output": True, "text": True}
        if (done := subprocess.run([programs / program, *arguments], **options)).returncode:
            sys.exit(f"Failed: {program} {' '.join(arguments)}\n{done.stderr}")
    return len(commands)


def try_out(python: str, requirement: str, folder: Path) -> None:
    began, programs = time.perf_counter(), folder / "env" / "bin"
    subprocess.run([python, "-m", "venv", programs.parent], check=True)
    subprocess.run([programs / "pip", "install", "--quiet", requirement], check=True)
    installing = time.perf_counter() - began
    shutil.copytree(ROOT / "examples", folder / "examples")
    count = sum(follow(ROOT / page, programs, folder) for page in PAGES)
    print(f"{folder.name}: installed in {installing:.0f} s, and ran {count} commands", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=sys.executable, help="the interpreter to install for")
    python = parser.parse_args().python
    with tempfile.TemporaryDirectory() as scratch:
        build = [sys.executable, "-m", "build", "--outdir", scratch, str(ROOT)]
        subprocess.run(build, check=True, stdout=subprocess.DEVNULL)
        (wheel,) = Path(scratch).glob("*.whl")
        try_out(python, str(wheel), Path(scratch, "wheel"))
        try_out(python, f"git+{ROOT.as_uri()}", Path(scratch, "git"))


if __name__ == "__main__":
    main()
