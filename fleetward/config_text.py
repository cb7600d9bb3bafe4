"""Formats the settings as TOML for `fleetward config`, with descriptions and no secrets."""

import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

import tomli_w
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from fleetward_core.home import Home
from fleetward_core.settings import Section, Settings
from fleetward_core.text import inert

_HIDDEN = "(hidden)"


def without_secrets(section: BaseModel) -> dict[str, Any]:
    """The section as JSON values, with secrets (fields that have `repr=False`) hidden."""
    values = section.model_dump(mode="json")
    for name, field in type(section).model_fields.items():
        value = getattr(section, name)
        if not field.repr and value:
            values[name] = _HIDDEN
        elif isinstance(value, BaseModel):
            values[name] = without_secrets(value)
        elif isinstance(value, tuple) and value and isinstance(value[0], BaseModel):
            values[name] = [without_secrets(item) for item in value]
    return values


def effective(settings: Settings, file: Path) -> str:
    """The settings in effect as TOML, with those that differ from their defaults marked."""
    lines = [
        "# The defaults, then the file, then FLEETWARD_* variables. Flags of `up` are not shown.",
        inert(f"# The file is {file}{'' if file.exists() else ', which does not exist'}."),
    ]
    for (table, section), (_, default) in zip(
        sections(settings), sections(Settings()), strict=True
    ):
        values, defaults = without_secrets(section), without_secrets(default)
        lines += ["", f"[{table}]"] if table else [""]
        lines += [
            _assignment(name, values[name]) + "  # changed" * (values[name] != defaults[name])
            for name in own_fields(type(section))
        ]
    return "\n".join(lines)


def commented_default(home: Home) -> str:
    """A settings file in which every setting is described, and commented out at its default."""
    lines = [
        inert(f"# fleetward's settings, which it reads from {home.config}"),
        "# Each has its default. To change one, take the # from before its name.",
        "# Names that end in _s are in seconds.",
    ]
    for table, section in sections(Settings()):
        defaults = without_secrets(section)
        if table:
            lines += ["", f"[{table}]", *_comment(summary(section))]
        for name, field in own_fields(type(section)).items():
            lines += ["", *_comment(description(field))]
            lines.append("# " + _assignment(name, defaults[name]).removeprefix("# "))
    return "\n".join(lines)


def sections(section: Section, table: str = "") -> Iterator[tuple[str, Section]]:
    """Yields a section and then those inside it, each with the name of its TOML table."""
    yield table, section
    for name, value in section:
        if isinstance(value, Section):
            yield from sections(value, f"{table}.{name}" if table else name)


def own_fields(section: type[Section]) -> dict[str, FieldInfo]:
    """A section's settings, without the sections inside it."""
    fields = section.model_fields.items()
    return {name: field for name, field in fields if not isinstance(field.default, Section)}


def summary(section: Section) -> str:
    """What a section is for: its docstring, on one line."""
    return " ".join((type(section).__doc__ or "").split())


def description(field: FieldInfo) -> str:
    """A setting's description. For a list or table of entries, it describes their keys too."""
    sentences = [field.description or ""]
    for entry in get_args(field.annotation):
        if isinstance(entry, type) and issubclass(entry, Section):
            sentences.append("Each entry has these keys.")
            sentences += [_entry_key(name, key) for name, key in entry.model_fields.items()]
    return " ".join(sentences)


def _entry_key(name: str, field: FieldInfo) -> str:
    has_default = isinstance(field.default, str | int | float)
    default = f" (default `{inline_toml(field.default)}`)" if has_default else ""
    return f"`{name}`{default}: {field.description}"


def _comment(text: str) -> list[str]:
    return [f"## {line}" for line in textwrap.wrap(text, 96, break_on_hyphens=False)]


def _assignment(key: str, value: Any) -> str:
    return f"# {key} =" if value is None else f"{key} = {inline_toml(value)}"


def inline_toml(value: Any) -> str:
    """A value as TOML on one line. tomli_w would spread a list or a table over several."""
    if isinstance(value, list):
        return f"[{', '.join(map(inline_toml, value))}]"
    if isinstance(value, dict):
        pairs = (
            f"{_key(key)} = {inline_toml(item)}" for key, item in value.items() if item is not None
        )
        return f"{{{', '.join(pairs)}}}"
    plain = int(value) if isinstance(value, float) and value.is_integer() else value
    return tomli_w.dumps({"v": plain}).removeprefix("v = ").rstrip("\n")


def _key(key: str) -> str:
    return tomli_w.dumps({key: 0}).removesuffix(" = 0\n")
