"""Named, tuned starting points. Each has a preset for a CPU and one for an accelerator."""

from mcpjax.config.recipes import ant, arm, car, composed, general, locomotion, safety, taught
from mcpjax.config.recipes.recipe import Recipe

__all__ = ["RECIPES", "Recipe"]

RECIPES: dict[str, Recipe] = (
    ant.RECIPES
    | composed.RECIPES
    | car.RECIPES
    | safety.RECIPES
    | arm.RECIPES
    | taught.RECIPES
    | locomotion.RECIPES
    | general.RECIPES
)
