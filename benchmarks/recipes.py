"""Every recipe that has a task of its own, as it is shipped."""

from pathlib import Path

from benchmarks.tables import Figures, Runs, headline, main
from mcpjax.config.recipes import load_recipe, recipe_files


def trained(runs: Runs, recipe: str, seed: int) -> tuple[Path, float]:
    """An earlier stage is trained and timed apart."""
    earlier: tuple[object, ...] = ()
    if stage := load_recipe(recipe).stage:
        earlier = (f"--{stage[0]}", trained(runs, stage[1], seed)[0])
    return runs.trained(recipe, seed, recipe, *earlier)


def shipped(runs: Runs, row: str, seed: int) -> Figures:
    run, seconds = trained(runs, row, seed)
    return headline(run) | {"seconds": seconds}


if __name__ == "__main__":
    names = [name for name in recipe_files() if not load_recipe(name).is_general]
    main({"shipped": (names, shipped)}, __doc__)
