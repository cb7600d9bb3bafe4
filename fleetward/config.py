"""Loads the settings from the file, then `FLEETWARD_*` variables, then flags. The last wins."""

import os
import tomllib
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from fleetward_core.errors import FleetwardError
from fleetward_core.files import read_text
from fleetward_core.home import HOME_VARIABLE, Home
from fleetward_core.settings import DetectSettings, Section, Settings
from fleetward_core.tokens import SDK_VARIABLES

_PREFIX = "FLEETWARD_"

_Key = tuple[str, ...]


def load_settings(
    home: Home, file: Path | None = None, changes: Iterable[str] = (), **flags: object
) -> Settings:
    """Returns the validated settings, or raises an error that names each bad one.

    `changes` are the values of `--set`. A flag that is None was not given, and `__` in a flag's
    name separates a section from its setting.
    """
    file = file or (home.config if home.config.exists() else None)
    values = _read_toml(file) if file else {}
    sources: dict[_Key, str] = {}
    overrides: list[tuple[_Key, object, str]] = [
        (tuple(name.removeprefix(_PREFIX).lower().split("__")), value, name)
        for name, value in sorted(os.environ.items())
        if name.startswith(_PREFIX) and name not in (HOME_VARIABLE, *SDK_VARIABLES) and value
    ] + [
        (tuple(name.split("__")), value, "the command line")
        for name, value in flags.items()
        if value is not None
    ]
    overrides += [(*_parse_change(change), "--set") for change in changes]
    for key, value, source in overrides:
        _set_nested(values, key, value)
        sources[key] = source
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        problems = [_error_message(details, sources, file) for details in error.errors()]
        raise FleetwardError("; ".join(problems)) from None


def _read_toml(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(file))
    except tomllib.TOMLDecodeError as error:
        raise FleetwardError(f"{file} is not valid TOML: {error}") from error


def _parse_change(change: str) -> tuple[_Key, str]:
    """Parses `KEY=VALUE`. A threshold may be named without its `detect.`."""
    name, equals, value = (part.strip() for part in change.partition("="))
    if not equals:
        raise FleetwardError(f"--set takes KEY=VALUE, such as detect.stuck_s=240, not {change!r}")
    return ("detect", name) if name in DetectSettings.model_fields else tuple(
        name.split(".")
    ), value


def _set_nested(values: dict[str, Any], key: _Key, value: object) -> None:
    for part in key[:-1]:
        if not isinstance(values.get(part), dict):
            values[part] = {}
        values = values[part]
    values[key[-1]] = value


def _error_message(details: ErrorDetails, sources: dict[_Key, str], file: Path | None) -> str:
    key = tuple(map(str, details["loc"]))
    name = ".".join(key)
    message = details["msg"].removeprefix("Value error, ")
    if details["type"] == "value_error" and name not in setting_names():  # settings conflict
        return f"in [{name}], {message}" if name else message
    source = next((s for given, s in sources.items() if given[: len(key)] == key), file)
    if details["type"] != "extra_forbidden":
        wanted = message.replace("Input should", "should")
        if key[0] == "notify":  # do not show the value: these URLs hold secrets
            return f"the setting {name} ({source}) is not valid: {message}"
        return f"the setting {name} ({source}) is {details['input']!r}, but {wanted}"
    meant = get_close_matches(name.replace("-", "_").lower(), setting_names(), n=1)
    return f"unknown setting {name} ({source})" + (f": did you mean {meant[0]}?" if meant else "")


def setting_names(section: type[Section] = Settings, prefix: str = "") -> list[str]:
    """The dotted name of every setting, such as `detect.stuck_s`."""
    names = []
    for name, field in section.model_fields.items():
        if isinstance(field.default, Section):
            names += setting_names(type(field.default), f"{prefix}{name}.")
        else:
            names.append(prefix + name)
    return names
