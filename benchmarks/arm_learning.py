"""The arm's recipes. On one task, flat PPO and the hierarchies have as many steps, skills included.

Each run is timed from launch to exit with an empty compilation cache. Its best policy is then
scored by `mcpjax eval` on the task's own reward. `benchmarks.arm random` gives random actions.
"""

import functools
from pathlib import Path

import gymnasium
import numpy as np

import mcpjax
from benchmarks.tables import EVAL_SEED, Figures, Runs, Table, evaluated, main

EPISODES, STEPS = 256, 250
ORIGINAL = ("--task.reward", "sparse", "--task.episode-steps", STEPS)
LIKE_THE_SELECTOR = "--task.observe-offsets --task.training-episode-steps 0 --eval.every 1M"
COMMANDS = {
    "stack": {
        "imitation": "stack-2-bricks",
        "selector": "stack-selector",
        "flat": f"stack-flat {LIKE_THE_SELECTOR} --steps 7M",
        "hierarchy": f"stack-hierarchy {LIKE_THE_SELECTOR} --steps 3M",
        "shaped": "place-cradle --task.name stack-2-bricks",
    },
    "cradle": {"flat": "cradle-flat", "hierarchy": "cradle-hierarchy", "shaped": "place-cradle"},
    "reassemble": {
        "imitation": "reassemble-3-bricks",
        "flat": "reassemble-flat",
        "hierarchy": "reassemble-hierarchy",
    },
}


def learnt(task: str, runs: Runs, row: str, seed: int) -> Figures:
    if row == "random-selector":
        selector, _ = runs.trained("stack-selector", seed, "stack-selector")
        return at_random(selector)
    command, stages, before = COMMANDS[task][row], list[Path](), 0.0
    if (task, row) == ("stack", "hierarchy"):
        masks = "stack-skills --task.observe-offsets --steps 4M --eval.every 1M"
        skills, before = runs.trained("stack-skills", seed, masks)
        command, stages = f"{command} --skills {skills}", [skills]
    name = f"{task}-{row}" if " " in command else command
    run, seconds = runs.trained(name, seed, command)
    logs = [mcpjax.Run(each).metrics for each in (run, *stages, *run.glob("stages/*"))]
    scores = evaluated(run, *ORIGINAL, "--episodes", EPISODES)
    return {
        "return": scores["return_mean"],
        "success, %": 100 * scores["success_rate"],
        "million steps": sum(rows[-1]["step"] for rows in logs) / 1e6,
        "blow-ups": sum(each.get("diverged", 0) for rows in logs for each in rows),
        "seconds": before + seconds,
        "GB": runs.peak_gb(run),
    }


def at_random(selector: Path) -> Figures:
    """The selector's skills, each chosen by chance and held as long."""
    (stage,) = selector.glob("stages/*")
    skills, hold = mcpjax.load(stage), mcpjax.Run(selector).config.skill_steps
    task = "mcpjax.envs:mcpjax/stack-2-bricks-v0"
    envs = gymnasium.make_vec(task, EPISODES, engine="native", observe_offsets=True)
    random, (obs, _), total = np.random.default_rng(EVAL_SEED), envs.reset(seed=EVAL_SEED), 0.0
    for step in range(STEPS):
        if step % hold == 0:
            chosen = random.integers(skills.skills, size=EPISODES)
        obs, reward, *_, info = envs.step(skills.predict(obs, deterministic=True, skill=chosen)[0])
        total += reward.mean()
    return {"return": total, "success, %": 100 * info["success"].mean()}


TABLES: dict[str, Table] = {
    task: ([*rows, *["random-selector"] * (task == "stack")], functools.partial(learnt, task))
    for task, rows in COMMANDS.items()
}

if __name__ == "__main__":
    main(TABLES, __doc__)
