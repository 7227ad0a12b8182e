"""Importing this registers every task with Gymnasium, as `mcpjax/NAME-v0`. It has no public names.

`gymnasium.make("mcpjax.envs:mcpjax/ant-v0", headings=[90])` does both in one line.
"""

import gymnasium

from mcpjax.config.catalogue import LISTENERS, load_plugins, task_names

__all__: list[str] = []


def _register(name: str) -> None:
    if f"mcpjax/{name}-v0" not in gymnasium.registry:
        gymnasium.register(
            f"mcpjax/{name}-v0",
            entry_point="mcpjax.api.gymnasium:SingleEnv",
            vector_entry_point="mcpjax.api.gymnasium:VectorEnv",
            kwargs={"task": name},
        )


load_plugins()
LISTENERS.append(_register)
for _name in task_names():
    _register(_name)
