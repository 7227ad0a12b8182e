"""Settings that a class declares as annotated attributes, and the docstrings under them."""

import ast
import dataclasses
import functools
import inspect
import itertools
import pickle
import sys
import textwrap
from typing import Any, Literal, get_args, get_origin

from mcpjax.config.catalogue import CustomConfig
from mcpjax.config.limits import read_size
from mcpjax.config.values import Count, read_value
from mcpjax.errors import UsageError, unknown

_PLAIN = (bool, int, float, str)
_ADDED = (
    *("dt", "actuate", "noise_scales", "randomize_model"),
    *("log_metrics", "rank_scores", "draw_markers"),
)
"""Names that `Task` has gained since its first release. A setting may still have them."""


def declared_config(task: type, name: str, base: type) -> type[CustomConfig]:
    """Return the settings class of a user's `task`, with the defaults that the task has now."""
    own = [cls for cls in reversed(task.__mro__) if cls not in base.__mro__]
    kinds = {key: kind for cls in own for key, kind in _annotations(cls).items()}
    kinds = {k: v for k, v in kinds.items() if _is_setting(v) and not k.startswith("_")}
    taken = {key: x for key, x in vars(base).items() if key not in _ADDED}
    kinds = {k: v for k, v in kinds.items() if k not in taken or callable(taken[k])}
    kinds.pop("actuate_each_substep", None)
    watched = (*kinds, "episode_steps", "substeps", "max_contacts", "scoring_settings")
    defaults = repr([getattr(task, key, None) for key in watched])
    return _config_class(task, name, base, tuple(kinds.items()), defaults)


@functools.cache
def _config_class(
    task: type, name: str, base: type, kinds: tuple[tuple[str, Any], ...], _defaults: str
) -> type[CustomConfig]:
    """The defaults are part of the cache's key, since a user may assign others to the class."""
    docs, taken = field_docs(task), vars(base).keys() - set(_ADDED)
    fields: list[Any] = [("name", str, name)]
    for key, kind in kinds:
        if hasattr(CustomConfig, key) or key in taken or key in ("definition", "model"):
            raise UsageError(f"{task.__name__} cannot have a setting called {key}. Rename it.")
        if not hasattr(task, key):
            raise UsageError(f"{task.__name__}.{key} is a setting, and needs a default value.")
        default = read_value(f"{task.__name__}.{key}", getattr(task, key), kind)
        about = {"help": docs.get(key, f"A setting of {name}.")}
        fields.append((key, kind, dataclasses.field(default=default, metadata=about)))
    for key in ("episode_steps", "substeps"):
        fields.append((key, Count, read_value(f"{task.__name__}.{key}", getattr(task, key), Count)))
    read_size(f"{task.__name__}.max_contacts", getattr(task, "max_contacts", 1), of="max_contacts")
    namespace = {"definition": task, "__doc__": inspect.cleandoc(task.__doc__ or "Your own.")}
    namespace["scored_with"] = _scoring_settings(task, {key: kind for key, kind, *_ in fields[1:]})
    namespace["redeclared"] = staticmethod(lambda: declared_config(task, name, base))
    namespace["__reduce__"] = lambda self: (_unpickled, (_pickled(task), base, vars(self)))
    return dataclasses.make_dataclass(
        f"{task.__name__}Config", fields, bases=(CustomConfig,), namespace=namespace, frozen=True
    )


def _scoring_settings(task: Any, kinds: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(given := task.scoring_settings, dict):
        raise UsageError(
            f'{task.__name__}.scoring_settings must be a dict, such as {{"noise": 0.0}}.'
        )
    for key in given.keys() - kinds.keys():
        raise UsageError(f"{task.__name__}.scoring_settings: {unknown('setting', str(key), kinds)}")
    return {
        k: read_value(f"{task.__name__}.scoring_settings {k}", x, kinds[k])
        for k, x in given.items()
    }


def _pickled(task: type) -> bytes:
    """By value if another process could not import it, as from a script or a notebook."""
    import cloudpickle

    return bytes(cloudpickle.dumps(task))


def _unpickled(task: bytes, base: type, values: dict[str, Any]) -> CustomConfig:
    return declared_config(pickle.loads(task), values["name"], base)(**values)


def field_docs(section: type) -> dict[str, str]:
    """The string under each field, which Python itself does not keep."""
    docs = {}
    for base in reversed(section.__mro__[:-1]):
        try:
            (definition,) = ast.parse(textwrap.dedent(inspect.getsource(base))).body
        except (OSError, TypeError, SyntaxError):
            continue
        assert isinstance(definition, ast.ClassDef)
        for pair in itertools.pairwise(definition.body):
            match pair:
                case (
                    ast.AnnAssign(target=ast.Name(id=name))
                    | ast.Assign(targets=[ast.Name(id=name)]),
                    ast.Expr(ast.Constant(str(doc))),
                ):
                    docs[name] = doc
    fields = dataclasses.fields(section) if dataclasses.is_dataclass(section) else ()
    return docs | {f.name: f.metadata["help"] for f in fields if "help" in f.metadata}


def _annotations(cls: type) -> dict[str, Any]:
    """One that is text and names something unknown here is not a setting's."""
    found, module = {}, sys.modules.get(cls.__module__)
    for key, kind in inspect.get_annotations(cls).items():
        try:
            found[key] = eval(kind, vars(module or sys)) if isinstance(kind, str) else kind
        except NameError:
            continue
    return found


def _is_setting(kind: Any) -> bool:
    origin, args = get_origin(kind), get_args(kind)
    if origin is tuple:
        return args[1:] == (...,) and args[0] in _PLAIN
    return kind in _PLAIN or (origin is Literal and all(isinstance(x, str) for x in args))
