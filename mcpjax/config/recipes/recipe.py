"""What a recipe is."""

from dataclasses import dataclass, field

from mcpjax.config.settings import Settings


@dataclass(frozen=True)
class Recipe:
    summary: str
    common: Settings
    cpu: Settings = field(default_factory=dict)
    accelerator: Settings = field(default_factory=dict)
    needs: tuple[str, str] | None = None
    """A setting that names a run, and the recipe that is trained first when it is not given."""
    small_batch: Settings = field(default_factory=dict)
    """In place of the preset's batch, where that does not suit the user's budget or sizes.

    It is the one that the recipe was released with, so that retuning refuses no earlier command.
    """

    @property
    def is_general(self) -> bool:
        """Whether it leaves the task to the user."""
        return "task.name" not in self.common

    def settings(self, preset: str) -> Settings:
        return self.common | (self.cpu if preset == "cpu" else self.accelerator)
