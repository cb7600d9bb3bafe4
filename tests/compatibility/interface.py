"""Describes fleetward's public interface as a list of facts that two releases can be compared by.

This file also runs on each release, to make its interface.json in tests/fixtures/release/.
From that release's checkout, with a scratch HOME and FLEETWARD_HOME:

    PYTHONPATH=. .venv/bin/python THIS_FILE > interface.json
"""

import asyncio
import inspect
import json
import os
import pkgutil
import re
import time
from collections import defaultdict
from enum import Enum, EnumType
from http import HTTPStatus
from importlib import import_module
from pathlib import Path
from typing import Literal, get_args, get_origin, is_typeddict
from unittest.mock import Mock, patch

import grpc
import typer
from pydantic import BaseModel
from pydantic_core import to_json

import fleetward
from fleetward.cli import app
from fleetward.config import load_settings, setting_names
from fleetward_core.errors import FleetwardError
from fleetward_core.home import Home
from fleetward_core.settings import Settings
from tests.support import otlp
from tests.support.daemon import in_process

_VARIABLE = re.compile(r'"((?:FLEETWARD|OTEL|MADROX|XDG)_\w*[A-Z]|NO_COLOR|TASK_ID|TMUX_TMPDIR)"')
_PROTOCOLS = re.compile(r"__(a?enter|a?exit|a?iter|a?next|call|await)__")
_SIGNALS = {"traces": "trace.v1.Trace", "logs": "logs.v1.Logs", "metrics": "metrics.v1.Metrics"}


class Interface:
    """`offers` may only grow. What a thing `requires` of its user may only shrink."""

    def __init__(self):
        self.offers = set()
        self.requires = defaultdict(list)

    def add(self, owner, *facts):
        self.requires.setdefault(owner, [])
        self.offers |= {owner, *(f"{owner}: {fact}" for fact in facts)}

    def add_input(self, owner, name, required, *facts):
        self.add(owner, name, *(f"{name} {fact}" for fact in facts))
        if required:
            self.requires[owner].append(name)


def describe():
    interface, modules = Interface(), _all_modules()
    _add_command(interface, typer.main.get_command(app), "command fleetward")
    _add_model(interface, Settings, "settings")
    _add_model(interface, _named("Profile", modules), "profile")
    _add_variables(interface, modules)
    _add_python_names(interface)
    _add_mcp_tools(interface, _named("build_server", modules))
    _add_routes(interface)
    return {
        "offers": sorted(interface.offers),
        "requires": {owner: names for owner, names in sorted(interface.requires.items()) if names},
        "enums": _enums(modules),
    }


def breaks(released, current):
    """Each way in which `current` would fail a user of `released`."""
    found = [f"gone: {fact}" for fact in released["offers"] if fact not in current["offers"]]
    for owner, names in current["requires"].items():
        if owner in released["offers"]:
            before = released["requires"].get(owner, [])
            found += [f"newly required: {owner}: {name}" for name in names if name not in before]
    for name, values in released["enums"].items():
        # Only its values are stored, so an enum may have been renamed.
        enums = current["enums"]
        candidates = [enums[name]] if name in enums else enums.values()
        if not any(set(values) <= set(candidate) for candidate in candidates):
            found.append(f"gone: a value of the enum {name}")
    return found


def _all_modules():
    """Importing a dashboard page or `__main__` would run it."""
    root = Path(fleetward.__file__).parents[1]
    names = ["fleetward", *(each.name for each in root.glob("*/fleetward_*") if each.is_dir())]
    packages = [import_module(name) for name in names if name != "fleetward_dashboards"]
    return packages + [
        import_module(found.name)
        for package in packages
        for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
        if not found.name.endswith("__main__")
    ]


def _definitions(modules):
    for module in modules:
        for name, value in vars(module).items():
            is_definition = inspect.isclass(value) or inspect.isfunction(value)
            if is_definition and value.__module__ == module.__name__:
                yield name, value


def _named(wanted, modules):
    """Found by name, since its module differs between releases."""
    [found] = [value for name, value in _definitions(modules) if name == wanted]
    return found


def _enums(modules):
    return {
        name: sorted(member.value for member in value)
        for name, value in sorted(_definitions(modules), key=lambda pair: pair[0])
        if isinstance(value, EnumType) and issubclass(value, str)
    }


def _types_in(annotation):
    yield annotation
    for each in get_args(annotation):
        yield from _types_in(each)


def _choices(annotation):
    for each in _types_in(annotation):
        if isinstance(each, EnumType):
            yield from (f"accepts {member.value}" for member in each)
        elif get_origin(each) is Literal:
            yield from (f"accepts {value}" for value in get_args(each))


def _default(value):
    return f"defaults to {to_json(value, fallback=repr).decode()}"


def _add_command(interface, command, owner):
    interface.add(owner, *command.context_settings.get("help_option_names", ()))
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for parameter in command.params:
        facts = list(_choices(parameter.type_descriptor.annotation))
        facts += [] if parameter.required else [_default(parameter.default)]
        facts += ["repeats"] if parameter.multiple or parameter.nargs == -1 else []
        if parameter in arguments:
            names = [f"argument {arguments.index(parameter) + 1}"]
        else:
            names = [*parameter.opts, *parameter.secondary_opts]
            facts.append("takes no value" if parameter.is_flag else "takes a value")
        for name in names:
            interface.add_input(owner, name, parameter.required and name == names[0], *facts)
    for name, subcommand in getattr(command, "commands", {}).items():
        _add_command(interface, subcommand, f"{owner} {name}")


def _add_model(interface, model, owner):
    for name, field in model.model_fields.items():
        key, facts = field.alias or name, list(_choices(field.annotation))
        default = field.get_default(call_default_factory=True)
        if not (field.is_required() or isinstance(default, BaseModel)):
            facts.append(_default(default))
        interface.add_input(owner, key, field.is_required(), *facts)
        for each in _types_in(field.annotation):
            if inspect.isclass(each) and issubclass(each, BaseModel):
                _add_model(interface, each, f"{owner}.{key}")


def _add_variables(interface, modules):
    for module in modules:
        for name in _VARIABLE.findall(Path(module.__file__).read_text("utf-8")):
            interface.add(f"variable {name}")
    home = Home.locate()
    for setting in setting_names():
        name = "FLEETWARD_" + setting.upper().replace(".", "__")
        with patch.dict(os.environ, {name: "probe"}, clear=True):
            try:
                is_read = load_settings(home) != Settings()
            except FleetwardError as error:
                is_read = "unknown setting" not in str(error)
        if is_read:
            interface.add(f"variable {name}")


def _add_python_names(interface):
    for name in fleetward.__all__:
        value, owner = getattr(fleetward, name), f"python {name}"
        interface.add(owner)
        if inspect.isclass(value):
            _add_class(interface, value, owner)
        elif callable(value):
            _add_signature(interface, value, owner)


def _add_class(interface, cls, owner):
    if issubclass(cls, Enum):
        interface.add(owner, *(f"{member.name} = {member.value}" for member in cls))
        return
    for base in cls.__mro__[:-1]:
        if not base.__module__.startswith("fleetward") or base.__name__ in fleetward.__all__:
            interface.add(owner, f"is a {base.__name__}")
        if base.__module__.startswith("fleetward"):
            assigned = re.findall(r"\bself\.([a-z]\w*)(?:: [^=\n]+)? = ", inspect.getsource(base))
            for name in {*vars(base), *inspect.get_annotations(base), *assigned}:
                if not name.startswith("_") or _PROTOCOLS.fullmatch(name):
                    interface.add(owner, f"has {name}")
                    if inspect.isroutine(member := getattr(cls, name, None)):
                        _add_signature(interface, member, f"{owner}.{name}")
    if inspect.isfunction(cls.__init__):
        _add_signature(interface, cls, f"{owner}()")


def _add_signature(interface, function, owner):
    interface.add(owner, "is async" if inspect.iscoroutinefunction(function) else "is not async")
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        kind, required = parameter.kind, parameter.default is parameter.empty
        if kind == parameter.VAR_POSITIONAL:
            interface.add(owner, f"takes any arguments from position {position}")
        elif kind == parameter.VAR_KEYWORD:
            typed = [each for each in _types_in(parameter.annotation) if is_typeddict(each)]
            interface.add(owner, *(typed[0].__annotations__ if typed else ["takes any keyword"]))
        else:
            name = f"argument {position}" if kind == parameter.POSITIONAL_ONLY else parameter.name
            facts = [] if required else [f"defaults to {parameter.default!r}"]
            facts += [f"is at position {position}"] * (kind == parameter.POSITIONAL_OR_KEYWORD)
            interface.add_input(owner, name, required, *facts)


def _add_mcp_tools(interface, build_server):
    for role, supervises in (("worker", False), ("supervisor", True)):
        for tool in asyncio.run(build_server(Mock(), supervises).list_tools()):
            owner, schema = f"{role} tool {tool.name}", tool.input_schema
            interface.add(owner)
            for name, argument in schema.get("properties", {}).items():
                facts = [_default(argument["default"])] if "default" in argument else []
                facts += _json_types(argument, schema.get("$defs", {}))
                interface.add_input(owner, name, name in schema.get("required", ()), *facts)


def _json_types(argument, definitions):
    for each in argument.get("anyOf", [argument]):
        each = definitions[each["$ref"].rpartition("/")[2]] if "$ref" in each else each
        yield from (f"accepts {value}" for value in each.get("enum", [each.get("type")]))


def _add_routes(interface):
    """The routes that a real daemon answers with no token."""
    with (
        in_process(Home.locate(), time.time) as (daemon, _),
        grpc.insecure_channel(f"127.0.0.1:{daemon.grpc_port}") as channel,
    ):
        for path in ("/healthz", "/metrics"):
            if otlp.send(daemon.port, path, method="GET").status == HTTPStatus.OK:
                interface.add(f"route GET {path}")
        for signal, service in _SIGNALS.items():
            for media_type, body in ((otlp.JSON, b"{}"), (otlp.PROTOBUF, b"")):
                answer = otlp.send(daemon.port, f"/v1/{signal}", body, Content_Type=media_type)
                if answer.status == HTTPStatus.OK:
                    interface.add(f"route POST /v1/{signal}", media_type)
            method = f"/opentelemetry.proto.collector.{service}Service/Export"
            if channel.unary_unary(method).future(b"", timeout=60).code() == grpc.StatusCode.OK:
                interface.add(f"route gRPC {method}")


if __name__ == "__main__":
    print(json.dumps(describe(), indent=0))
