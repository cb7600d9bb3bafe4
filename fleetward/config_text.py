"""The settings as TOML for people. What each means is read from the manual, which says it once."""

import re
import textwrap
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import BaseModel

from fleetward.config import setting_names
from fleetward_core.home import Home
from fleetward_core.settings import Settings
from fleetward_core.text import inert

_HIDDEN = "(hidden)"
_TABLE = re.compile(r"^\| Setting \| Default .*?(?:\n\n|\Z)", re.MULTILINE | re.DOTALL)
_ROW = re.compile(r"^\| `([\w.]+)` \| (?:`.+?`|none) \|(.*)\|$", re.MULTILINE)
_LINK = re.compile(r"\[([^\]]+)\]\([^)]+\)")


def without_secrets(section: BaseModel) -> dict[str, Any]:
    """A secret is a field that its section leaves out of its `repr`."""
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
    usual = dict(_flat(Settings()))
    lines = [
        "# The defaults, then the file, then FLEETWARD_* variables. Flags of `up` are not shown.",
        inert(f"# The file is {file}{'' if file.exists() else ', which does not exist'}."),
    ]
    for section, pairs in groupby(_flat(settings), key=lambda pair: pair[0].rpartition(".")[0]):
        lines += ["", *[f"[{section}]"] * bool(section)]
        lines += [
            _assignment(name, value) + "  # changed" * (value != usual[name])
            for name, value in pairs
        ]
    return "\n".join(lines)


def commented_default(home: Home) -> str:
    meanings = _meanings()
    lines = [
        inert(f"# fleetward's settings, which it reads from {home.config}"),
        "# Each has its default. To change one, take the # from before its name.",
    ]
    for section, pairs in groupby(_flat(Settings()), key=lambda pair: pair[0].rpartition(".")[0]):
        lines += ["", f"[{section}]"] * bool(section)
        for name, value in pairs:
            lines += ["", *(f"## {line}" for line in textwrap.wrap(meanings.get(name, ""), 96))]
            lines.append("# " + _assignment(name, value).removeprefix("# "))
    return "\n".join(lines)


def _flat(settings: Settings) -> Iterator[tuple[str, Any]]:
    """Each section's settings together, the general ones first, as TOML needs them."""
    values = without_secrets(settings)
    names = setting_names()
    sections = ["", *(name.rpartition(".")[0] for name in names)]
    for name in sorted(names, key=lambda name: sections.index(name.rpartition(".")[0])):
        value: Any = values
        for part in name.split("."):
            value = value[part]
        yield name, value


def _assignment(name: str, value: Any) -> str:
    key = name.rpartition(".")[2]
    return f"# {key} =" if value is None else f"{key} = {_inline(value)}"


def _inline(value: Any) -> str:
    """On one line, which the library would not keep a list or a table to."""
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    if isinstance(value, dict):
        pairs = (
            f"{_key(key)} = {_inline(item)}" for key, item in value.items() if item is not None
        )
        return f"{{{', '.join(pairs)}}}"
    plain = int(value) if isinstance(value, float) and value.is_integer() else value
    return tomli_w.dumps({"v": plain}).removeprefix("v = ").rstrip("\n")


def _key(key: str) -> str:
    return tomli_w.dumps({key: 0}).removesuffix(" = 0\n")


def _meanings() -> dict[str, str]:
    root = Path(__file__).parents[1]
    manual = root / ("docs" if (root / "core" / "fleetward_core").is_dir() else "fleetward_manual")
    return {
        name: " ".join(filter(None, [_LINK.sub(r"\1", meaning).strip(), f"({page.name})"]))
        for page in sorted(manual.glob("*.md"))
        for table in _TABLE.findall(page.read_text("utf-8"))
        for name, meaning in _ROW.findall(table)
    }
