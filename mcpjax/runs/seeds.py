"""A folder of seeds: `seed-N` in it is an ordinary run."""

import dataclasses
from pathlib import Path

from mcpjax.config.request import Request
from mcpjax.config.values import Count, Seed, read_value
from mcpjax.errors import UsageError
from mcpjax.runs.folder import RunFolder


def seed_requests(request: Request, out: Path, seeds: object) -> dict[Path, Request]:
    """That many, counting up from the request's own seed."""
    first = read_value("seed", request.explicit.get("seed", 0), Seed)
    numbers = range(first, first + read_value("seeds", seeds, Count))
    read_value("seed", numbers[-1], Seed)
    folder = RunFolder(out.expanduser())
    if folder.exists():
        raise UsageError(f"{out} holds one run. Give another --out for several seeds.")
    others = sorted(p.name for p in folder.path.glob("[!.]*") if not p.name.startswith("seed-"))
    if others and not folder.seeds():
        raise UsageError(
            f"{out} holds files that are not a run's, such as {others[0]}. "
            "Give a new or empty folder as --out."
        )
    return {
        out / f"seed-{n}": dataclasses.replace(request, explicit=request.explicit | {"seed": n})
        for n in numbers
    }
