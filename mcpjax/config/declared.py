"""Settings that a class declares as annotated attributes, and the docstrings under them."""

import ast
import dataclasses
import functools
import inspect
import itertools
import pickle
import sys
import textwrap
from typing import Annotated, Any, ClassVar, Literal, Self, get_args, get_origin

from mcpjax.config.catalogue import TaskConfig
from mcpjax.config.inputs import Files
from mcpjax.config.values import Bounds, Count, Natural, read_size, read_value
from mcpjax.errors import UsageError, unknown

_PLAIN = (bool, int, float, str)
_SHORTCUTS = ("training_episode_steps", "solver_iterations", "line_search_iterations")
"""Settings that make training quicker, and that are 0 in evaluations."""
_OF_PHYSICS = {"substeps": Count, "solver_iterations": Natural, "line_search_iterations": Natural}


@dataclasses.dataclass(frozen=True)
class DeclaredConfig(TaskConfig):
    """The settings of a `mcpjax.Task`. Each task has a subclass, with its own settings added."""

    definition: ClassVar[Any]
    base: ClassVar[type]
    """`mcpjax.Task` itself."""

    training_episode_steps: Natural = 0
    """A shorter time limit for training episodes. Evaluations still use task.episode_steps. With 0,
    training uses task.episode_steps too."""

    @property
    def has_cost(self) -> bool:
        return bool(self.blank_task().has_cost)

    @property
    def has_mirror(self) -> bool:
        return bool(self.blank_task().has_mirror)

    @property
    def goal_count(self) -> int:
        return int(self.blank_task().goal_count)

    def reference(self) -> Self:
        off: dict[str, Any] = {name: 0 for name in _SHORTCUTS if hasattr(self, name)}
        return dataclasses.replace(self, **off | self._scoring_settings())

    def check(self) -> None:
        for names in self.alternatives:
            if sum(bool(getattr(self, name)) for name in names) != 1:
                raise UsageError(f"Give either task.{' or task.'.join(names)}, and not both.")
        self.blank_task().check_settings()

    def attributes(self) -> dict[str, Any]:
        """Return the settings under the names that the task has for them."""
        return {_attribute(key, self.base): value for key, value in vars(self).items()}

    def blank_task(self) -> Any:
        """Return an instance of the task that has these settings, before its `__init__` has run."""
        task = self.definition.__new__(self.definition)
        vars(task).update(self.attributes())
        return task

    @classmethod
    def same_robot(cls, other: type[TaskConfig]) -> bool:
        theirs = other.definition.__mro__ if issubclass(other, DeclaredConfig) else ()
        return any(x in theirs and x not in cls.base.__mro__ for x in cls.definition.__mro__)

    def _scoring_settings(self) -> dict[str, Any]:
        owner, given = (
            f"{self.definition.__name__}.scoring_settings",
            self.blank_task().scoring_settings,
        )
        if not isinstance(given, dict):
            raise UsageError(f'{owner} must be a dict, such as {{"noise": 0.0}}.')
        kinds = {x.name: x.type for x in dataclasses.fields(self) if x.name != "name"}
        for key in given.keys() - kinds.keys():
            raise UsageError(f"{owner}: {unknown('setting', str(key), kinds)}")
        return {key: read_value(f"{owner} {key}", x, kinds[key]) for key, x in given.items()}

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (_pickled(self.definition), self.base, vars(self))


def declared_config(task: Any, name: str, base: type) -> type[DeclaredConfig]:
    """Return the settings class of a `Task`, with the defaults that the task has now."""
    own = [cls for cls in reversed(task.__mro__) if cls not in base.__mro__]
    declared = {key: kind for cls in own for key, kind in _annotations(cls).items()}
    kinds = {"episode_steps": Count, "training_episode_steps": Natural}
    kinds |= {} if task._defines("simulate") else _OF_PHYSICS
    for key, kind in declared.items():
        if not _is_setting(kind) or key.startswith("_"):
            continue
        member = vars(base).get(key)
        is_taken = callable(member) or isinstance(member, functools.cached_property)
        if is_taken or (key not in vars(base) and hasattr(DeclaredConfig, key)):
            raise UsageError(
                f"{task.__name__} cannot have a setting called {key}, because mcpjax uses that "
                "name. Rename the setting."
            )
        if key not in vars(base):
            kinds[key] = kind
    watched = (*kinds, "max_contacts", "scoring_settings", "alternative_settings")
    defaults = repr([getattr(task, key, None) for key in watched])
    return _config_class(task, name, base, tuple(kinds.items()), defaults)


@functools.cache
def _config_class(
    task: Any, name: str, base: type, kinds: tuple[tuple[str, Any], ...], _defaults: str
) -> type[DeclaredConfig]:
    """The defaults are part of the cache's key, since a user may assign others to the class."""
    docs, fields = field_docs(task), list[Any]([("name", str, name)])
    for key, kind in kinds:
        if not hasattr(task, key):
            raise UsageError(f"{task.__name__}.{key} is a setting, and needs a default value.")
        default = read_value(f"{task.__name__}.{key}", getattr(task, key), kind)
        about = {"help": docs.get(key, f"A setting of the task {name}.")}
        key = key[:-1] if _attribute(key[:-1], base) == key else key
        fields.append((key, kind, dataclasses.field(default=default, metadata=about)))
    read_size(f"{task.__name__}.max_contacts", task.max_contacts, of="max_contacts")
    for key in {x for names in task.alternative_settings for x in names} - dict(kinds).keys():
        error = unknown("setting", key, dict(kinds))
        raise UsageError(f"{task.__name__}.alternative_settings: {error}")
    namespace = {"definition": task, "base": base, "alternatives": task.alternative_settings}
    namespace["__doc__"] = inspect.cleandoc(
        task.__doc__ or "Your own task, which has no docstring."
    )
    made = dataclasses.make_dataclass(
        f"{task.__name__}Config", fields, bases=(DeclaredConfig,), namespace=namespace, frozen=True
    )
    made().reference()
    return made


def _attribute(setting: str, base: type) -> str:
    """A setting such as `task.reward`, which has a method's name, is the attribute `reward_`."""
    return f"{setting}_" if inspect.isfunction(vars(base).get(setting)) else setting


def _unpickled(task: bytes, base: type, values: dict[str, Any]) -> DeclaredConfig:
    return declared_config(pickle.loads(task), values["name"], base)(**values)


def _pickled(task: type) -> bytes:
    """By value if another process could not import it, as from a script or a notebook."""
    import cloudpickle

    return bytes(cloudpickle.dumps(task))


@functools.cache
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
    if origin is Annotated:
        return isinstance(args[1], {int: Bounds, float: Bounds, str: Files}.get(args[0], ()))
    if origin is tuple:
        return args[1:] == (...,) and get_origin(args[0]) is not tuple and _is_setting(args[0])
    return kind in _PLAIN or (origin is Literal and all(isinstance(x, str) for x in args))
