"""The Go1, on our model and on MuJoCo Playground's, and Gymnasium's tasks in Gymnasium itself."""

from pathlib import Path

import gymnasium

import mcpjax
from benchmarks import playground_go1
from benchmarks.race.referee import mean_return
from benchmarks.tables import EVAL_SEED, Figures, Runs, Table, evaluated, main
from mcpjax.config.catalogue import GYMNASIUM_IDS

IDS = {name: id for id, name in GYMNASIUM_IDS.items()}
GO1 = {"mlp": "go1-joystick", "mcp": "go1-joystick --policy.kind mcp --policy.head-size 32"}
CALM = ("--task.noise=0", "--task.randomization=0", "--task.push=0")


def gymnasium_return(run: Path, name: str, episodes: int = 50) -> float:
    policy, envs = mcpjax.load(run), [gymnasium.make(IDS[name]) for _ in range(episodes)]
    return mean_return(envs, lambda obs: policy.predict(obs, deterministic=True)[0], EVAL_SEED)


def standard(runs: Runs, row: str, seed: int) -> Figures:
    run, seconds = runs.trained(row, seed, row)
    score = gymnasium_return(run, row.removesuffix("-sac"))
    return {"return": score, "seconds": seconds, "MB": 1000 * runs.peak_gb(run)}


def go1(runs: Runs, row: str, seed: int) -> Figures:
    run, seconds = runs.trained(f"go1-{row}", seed, GO1[row])
    scores, theirs = evaluated(run, "--episodes=256"), playground_go1.play(run)
    return {
        "velocity error": scores["velocity_error_mean"],
        "falls": scores["terminated_rate"],
        "calm error": evaluated(run, *CALM)["velocity_error_mean"],
        **{f"Playground {name}": x for name, x in theirs.items()},
        "seconds": seconds,
        "MB": 1000 * runs.peak_gb(run),
    }


TABLES: dict[str, Table] = {
    "go1": (list(GO1), go1),
    "gymnasium": ([*IDS, "halfcheetah-sac"], standard),
}

if __name__ == "__main__":
    main(TABLES, __doc__)
