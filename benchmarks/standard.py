"""Gymnasium's MuJoCo tasks, trained by our recipes and evaluated in Gymnasium itself."""

from functools import partial

import gymnasium

import mcpjax
from benchmarks import tables
from benchmarks.race.referee import mean_return
from benchmarks.runs import EVAL_SEED, Metrics, Runs
from mcpjax.config.catalogue import GYMNASIUM_IDS

EPISODES = 50
IDS = {task: id for id, task in GYMNASIUM_IDS.items()}


def measure(recipe: str, runs: Runs, seed: int) -> Metrics:
    run = runs.trained(recipe, seed)
    policy, id = mcpjax.load(run.path), IDS[recipe]
    envs = [gymnasium.make(id) for _ in range(EPISODES)]
    found = mean_return(envs, lambda obs: policy.predict(obs, deterministic=True)[0], EVAL_SEED)
    return {"return": found} | run.cost()


if __name__ == "__main__":
    rows = {f"`{recipe}`": partial(measure, recipe) for recipe in IDS}
    tables.main({"gymnasium": rows}, __doc__)
