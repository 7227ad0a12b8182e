import pytest
import tomli_w

from mcpjax.config.catalogue import shipped_tasks, task_class
from mcpjax.config.recipes import load_recipe, recipe_files


@pytest.fixture(scope="session", autouse=True)
def shipped_tasks_imported():
    """`own_catalogue` forgets the tasks that a test adds, and a module is imported only once."""
    for name in shipped_tasks():
        task_class(name)


@pytest.fixture
def ship_recipe(monkeypatch, tmp_path):
    """Return a function that adds a recipe to the shipped ones, or replaces one."""

    def ship(name, content):
        (path := tmp_path / f"shipped-{name}.toml").write_text(tomli_w.dumps(content))
        monkeypatch.setitem(recipe_files(), name, path)
        load_recipe.cache_clear()

    yield ship
    load_recipe.cache_clear()
