"""Generates docs/reference.md from the command line's definitions and the settings' models.

Run it with `make reference`. A test fails if the page is stale.
"""

import inspect
from collections.abc import Iterator, Sequence
from enum import StrEnum
from itertools import groupby
from pathlib import Path
from typing import Any

import typer

from fleetward import config_text
from fleetward.cli import app
from fleetward_core.settings import Settings
from fleetward_core.settings.act import LadderSettings

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"

_INTRODUCTION = """\
# Reference

Every [command](#commands) and [setting](#settings). `make reference` generates this page from the
code, so change the text there.
"""
_ABOUT_SETTINGS = """\
## Settings

Settings are read from `fleetward.toml` in the home folder (`$FLEETWARD_HOME`), then from
environment variables, then from flags; the last wins. The variable for `detect.stuck_s` is
`FLEETWARD_DETECT__STUCK_S`. Names that end in `_s` are in seconds.
"""
# Options that mean the same in many commands. The page describes them once.
_SHARED_OPTIONS = ("--config", "--json")
# Typer adds these two, and its help for them depends on its version.
_COMPLETION_HELP = {
    "install_completion": "Set up completion for the current shell.",
    "show_completion": "Print the completion script for the current shell.",
}


def render() -> str:
    return "\n".join([_INTRODUCTION, *_commands(), _ABOUT_SETTINGS, *_settings()])


def _commands() -> Iterator[str]:
    root: Any = typer.main.get_command(app)
    yield "## Commands\n"
    yield "Every command takes `-h` or `--help`. These options come before a command's name:\n"
    yield _parameter_table(root.params)
    leaves = list(_leaves(root, "fleetward"))
    options = [option for _, command in leaves for option in command.params]
    shared = [next(each for each in options if flag in each.opts) for flag in _SHARED_OPTIONS]
    yield "These options mean the same in every command that lists them:\n"
    yield _parameter_table(shared)
    described = {(_spelling(option), option.help) for option in shared}
    for name, command in leaves:
        parameters = [each for each in command.params if not each.hidden]
        yield f"### {name}\n"
        yield f"`{' '.join([name, *map(_usage, sorted(parameters, key=_is_argument))])}`\n"
        yield f"{inspect.cleandoc(command.help or '')}\n"
        rows = [each for each in parameters if (_spelling(each), each.help) not in described]
        if rows := [each for each in rows if _meaning(each)]:
            yield _parameter_table(rows)


def _leaves(group: Any, path: str) -> Iterator[tuple[str, Any]]:
    """Every command that can be run, in the order of `--help`."""
    for name, command in group.commands.items():
        is_group = hasattr(command, "commands")
        if not command.hidden and (not is_group or command.invoke_without_command):
            yield f"{path} {name}", command
        if is_group:
            yield from _leaves(command, f"{path} {name}")


def _is_argument(parameter: Any) -> bool:
    return bool(parameter.param_type_name == "argument")


def _spelling(parameter: Any) -> str:
    """Such as `PATH...`, `--json` or `--mode observe|approve|auto`."""
    kind = parameter.type_descriptor.annotation
    choices = "|".join(kind) if isinstance(kind, type) and issubclass(kind, StrEnum) else ""
    if _is_argument(parameter):
        return str(parameter.metavar or choices or parameter.name.upper()).strip("[]")
    flags = "/".join([*parameter.opts, *parameter.secondary_opts])
    if parameter.is_flag:
        return flags
    return f"{flags} {parameter.metavar or choices or parameter.opts[0].split('-')[-1].upper()}"


def _usage(parameter: Any) -> str:
    return _spelling(parameter) if parameter.required else f"[{_spelling(parameter)}]"


def _meaning(parameter: Any) -> str:
    text = _COMPLETION_HELP.get(parameter.name) or parameter.help or ""
    default = parameter.default
    is_shown = parameter.show_default and "[default:" not in text
    if is_shown and type(default) in (str, int, float) and default != "":
        text += f" [default: {default}]"
    return text.strip()


def _parameter_table(parameters: list[Any]) -> str:
    rows = [(f"`{_spelling(each)}`", _meaning(each)) for each in parameters]
    return _table(("Argument", "Meaning"), rows)


def _settings() -> Iterator[str]:
    for table, section in config_text.sections(Settings()):
        yield f"### [{table}]\n\n{config_text.summary(section)}\n" if table else "### General\n"
        defaults = config_text.without_secrets(section)
        rows = []
        for name, field in config_text.own_fields(type(section)).items():
            value = (
                _abridged(defaults[name]) if isinstance(section, LadderSettings) else defaults[name]
            )
            default = "none" if value is None else f"`{config_text.inline_toml(value)}`"
            full_name = f"{table}.{name}" if table else name
            rows.append((f"`{full_name}`", default, config_text.description(field)))
        yield _table(("Setting", "Default", "Meaning"), rows)


def _abridged(steps: list[str]) -> list[str]:
    """Writes a repeated step as `restart*5`."""
    runs = [(step, len(list(repeats))) for step, repeats in groupby(steps)]
    return [f"{step}*{count}" if count > 1 else step for step, count in runs]


def _table(headings: tuple[str, ...], rows: Sequence[tuple[str, ...]]) -> str:
    lines = [
        "| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |"
        for row in (headings, *rows)
    ]
    lines.insert(1, "|---" * len(headings) + "|")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), "utf-8")
