"""rl_games with EnvPool, on the Ant recipe in its package, with Ant-v5 for Ant-v4."""

import importlib.resources

import torch
import yaml
from rl_games.common.algo_observer import AlgoObserver
from rl_games.torch_runner import Runner

from benchmarks.race.referee import Referee

referee = Referee("rl-games", "envpool", "torch")


class Watcher(AlgoObserver):
    def after_init(self, algo):
        self._algo = algo

    def after_print_stats(self, frame, epoch_num, total_time):
        referee.after_update(epoch_num * self._algo.batch_size, self._act)

    def _act(self, obs):
        obs = torch.as_tensor(obs, dtype=torch.float32, device=self._algo.ppo_device)
        return self._algo.get_action_values({"obs": obs})["mus"].float().cpu().numpy()


recipe = importlib.resources.files("rl_games") / "configs/mujoco/ant_envpool.yaml"
settings = yaml.safe_load(recipe.read_text())
config = settings["params"]["config"]
# It takes the seed 0 for none.
settings["params"]["seed"] = seed = referee.entry["seed"] + 1
config["env_config"] |= {"env_name": "Ant-v5", "env_type": "gymnasium", "seed": seed}
config |= {"print_stats": False, "train_dir": referee.entry["scratch"]}
if not torch.cuda.is_available():
    # On two cores, compiling its small network takes longer than it saves.
    config |= {"device": "cpu", "mixed_precision": False, "torch_compile": False}
runner = Runner(Watcher())
runner.load(settings)
runner.run({"train": True})
referee.finish()
