"""Compares what users' programs and dashboards rely on with `tests/public-api.txt`.

`python -m scripts.public_api` adds what is new to that file. It never takes back what is there.
"""

import ast
import enum
import importlib
import inspect
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import msgspec
from prometheus_client import CollectorRegistry

from controllers.sandbox.cli.run import command as sandbox_command
from kit import CustomResource, Operator, pytest_plugin
from kit.cli import main as kit_command
from kit.components import ApplyMetrics
from kit.controller.leadership import Leadership
from kit.manager.metrics import Metrics
from kit.manager.why.report import Report
from kit.runtime.facade import core_of
from kit.testing.binaries import VERSION_VARIABLE
from kit.testing.explorer.findings import RULES

ROOT = Path(__file__).parent.parent
SNAPSHOT = ROOT / "tests/public-api.txt"
PACKAGES = ["events", "kit", *(f"kit.{path.parent.name}" for path in sorted(ROOT.glob("kit/*/__init__.py")))]
PACKAGES.remove("kit.cli")  # only a command
PACKAGES += ["kit.kinds", "controllers.sandbox", "controllers.sandbox.handler"]

# Users get these from the kit and never make one, so their constructors are free to change.
HANDED_OUT = {
    "ApiResource",
    "ApplyOutcome",
    "Change",
    "Context",
    "ControllerFunction",
    "Exploration",
    "Informer",
    "Kit",
    "Lister",
    "LogStream",
    "Manifest",
    "ObjectList",
    "PortForward",
    "Sandbox",
    "Scene",
    "Sync",
    "ViewWatch",
    "WatchEvent",
    "WatchStream",
    "Workloads",
    "World",
}
_SPECIAL = {"__call__", "__enter__", "__iter__", "__len__"}


def surface() -> list[str]:
    """One line for each name, flag, variable, metric, rule of the explorer, and field of `why -o json`."""
    modules = map(importlib.import_module, PACKAGES)
    exported = {f"{module.__name__}.{name}": getattr(module, name) for module in modules for name in module.__all__}
    classes = {each for each in exported.values() if inspect.isclass(each)}
    lines = [
        f"fixture {name}" for name in re.findall(r"@pytest.fixture.*\ndef (\w+)", inspect.getsource(pytest_plugin))
    ]
    for name, value in exported.items():
        lines += [name] if name.rpartition(".")[0] == "kit" else _of_value(name, value, classes)
    lines += [*_of_command("controller-kit", kit_command), *_of_command("sandbox-controller", sandbox_command)]
    lines += [f"variable ${VERSION_VARIABLE}", *(f"explorer rule {rule}" for rule in RULES)]
    lines += _of_json("why -o json ", msgspec.inspect.type_info(Report))
    return sorted({*lines, *_operator_subcommands(), *_metrics()})


def broken(promised: list[str], now: list[str]) -> list[str]:
    """The lines that no longer hold. A function may gain optional parameters."""
    by_name = {line.partition("(")[0]: line for line in now}
    return [line for line in promised if line not in now and not _extends(by_name.get(line.partition("(")[0]), line)]


def _of_value(name: str, value: Any, classes: set[type]) -> Iterator[str]:
    if not inspect.isclass(value):
        yield name + (_parameters(value) if inspect.isfunction(value) else "")
        return
    if issubclass(value, enum.Enum):
        yield from (f"{name}.{key} = {member.value!r}" for key, member in value.__members__.items())
    made_by_users = not (value.__name__ in HANDED_OUT or issubclass(value, enum.Enum) or _is_protocol(value))
    yield name + (_parameters(value) if made_by_users else "")
    bases = [each for each in value.__mro__[1:] if each in classes or each.__module__ == "builtins"]
    yield from (f"{name} extends {each.__name__}" for each in bases if each not in (object, BaseException))
    for owner in value.__mro__:
        inherited = owner is not value and any(owner in each.__mro__ for each in bases)
        if owner.__module__.partition(".")[0] in ("controllers", "events", "kit") and not inherited:
            yield from (f"{name}.{member}" for member in _members(value, owner))


def _is_protocol(cls: type) -> bool:
    return bool(getattr(cls, "_is_protocol", False))


def _members(cls: type, owner: type) -> Iterator[str]:
    source = inspect.getsource(owner)
    declared = re.findall(r"^    (?:def |(?=\w+(?::| =) ))(\w+)", source.replace(owner.__doc__ or "\0", ""), re.M)
    for name in {*declared, *re.findall(r"\bself\.(\w+)(?=[:,][^=\n(]* = | = )", source)}:
        if (name in _SPECIAL or not name.startswith("_")) and name not in getattr(cls, "__members__", ()):
            member = inspect.getattr_static(cls, name, None)
            function = getattr(member, "__func__", member)
            is_method = inspect.isfunction(function) and name not in getattr(cls, "__dataclass_fields__", ())
            yield name + (_parameters(function) if is_method else "")


def _parameters(function: Any) -> str:
    """Without annotations, and with `...` for a default that is not a plain value."""
    try:
        found = inspect.signature(function).parameters.values()
    except ValueError:  # the constructor of a built-in
        return ""
    plain = str, int, float, bool, type(None)
    shown = [
        each.replace(
            annotation=each.empty,
            default=each.default if each.default is each.empty or type(each.default) in plain else ...,
        )
        for each in found
        if each.name not in ("self", "cls")
    ]
    return str(inspect.Signature(shown)).replace("=Ellipsis", "=...")


def _extends(new: str | None, old: str) -> bool:
    if new is None or "(" not in new or "(" not in old:
        return False
    (was_in_order, was), (in_order, now) = _parsed(old), _parsed(new)
    kept = all(name in now and default in (None, now[name]) for name, default in was.items())
    gained = all(default is not None for name, default in now.items() if name not in was)
    return kept and gained and in_order[: len(was_in_order)] == was_in_order


def _parsed(line: str) -> tuple[list[str], dict[str, str | None]]:
    """The parameters that can be given by position, and each parameter's default."""
    function: Any = ast.parse(f"def f({line.partition('(')[2]}: pass").body[0]
    given = function.args
    in_order = [f"{each.arg}/" for each in given.posonlyargs] + [each.arg for each in given.args]
    defaults = [None] * (len(in_order) - len(given.defaults)) + given.defaults + given.kw_defaults
    names = in_order + [each.arg for each in given.kwonlyargs]
    found = {name: default and ast.unparse(default) for name, default in zip(names, defaults, strict=True)}
    return in_order + ["*"] * bool(given.vararg), found | ({"**": ""} if given.kwarg else {})


def _of_command(title: str, command: click.Command) -> Iterator[str]:
    yield title
    for each in (each for each in command.params if isinstance(each, click.Option)):
        yield from (f"{title} {spelling}" for spelling in (*each.opts, *each.secondary_opts))
        if isinstance(each.default, str | int | float) and not isinstance(each.default, bool):
            yield f"{title} {each.opts[0]} defaults to {each.default}"
        for variable in [each.envvar] if isinstance(each.envvar, str) else each.envvar or ():
            yield f"{title} {each.opts[0]} reads ${variable}"
    for name, inner in getattr(command, "commands", {}).items():
        yield from _of_command(f"{title} {name}", inner)


def _operator_subcommands() -> Iterator[str]:
    """An operator has every subcommand if it has a kind of its own and a webhook. Its flags are the standard ones."""
    kind = CustomResource("example.com/v1", "Widget", spec=msgspec.defstruct("Spec", []))
    operator: Operator[Any] = Operator("operator")
    operator.controller(kind)(lambda ctx: None)
    operator.validating(kind)(lambda ctx: None)
    for name, command in operator.command.commands.items():
        yield from _of_command(f"operator {name}", command)


def _of_json(path: str, shape: msgspec.inspect.Type, around: tuple[type, ...] = ()) -> Iterator[str]:
    """The path of each field, and each value of a field that has fixed ones. `around` has the enclosing Structs."""
    match shape:
        case msgspec.inspect.UnionType(types=members):
            for member in members:
                yield from _of_json(path, member, around)
        case msgspec.inspect.CollectionType(item_type=item):
            yield from _of_json(f"{path}[]", item, around)
        case msgspec.inspect.LiteralType(values=values):
            yield from (f"{path} may be {value!r}" for value in values)
        case msgspec.inspect.StructType(cls=cls, tag=tag, fields=fields) if cls not in around:
            for field in fields:
                yield from _of_json(f"{path}{tag or ''}.{field.encode_name}", field.type, (*around, cls))
        case msgspec.inspect.NoneType():
            pass
        case _:
            yield path


def _metrics() -> Iterator[str]:
    ours, applies = Metrics(CollectorRegistry(), list, Leadership()), ApplyMetrics(CollectorRegistry())
    families = (*ours.families.values(), core_of(applies).applies, core_of(applies).errors)
    # prometheus-client has no public way to get the labels of a metric that has no samples yet.
    counted = {each._name: each._labelnames for each in families}  # noqa: SLF001
    for metric in (*ours.collect(), *applies.collect()):
        name = f"{metric.name}_total" if metric.type == "counter" else metric.name
        labels = counted.get(metric.name) or getattr(metric, "_labelnames", ())
        yield f"metric {name} {metric.type} {{{', '.join(sorted(labels))}}}"


if __name__ == "__main__":
    promised, lines = SNAPSHOT.read_text().splitlines(), surface()
    if lost := broken(promised, lines):
        sys.exit("\n".join(["Users rely on these, so they must stay:", *lost]))
    # A function that has gained a parameter keeps its earlier line too, so the file only ever grows.
    SNAPSHOT.write_text("".join(f"{line}\n" for line in sorted({*promised, *lines})))
