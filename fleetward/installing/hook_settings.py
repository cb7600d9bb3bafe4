"""Works out how a client's settings file must change to have our hooks or not, and writes it."""

import codecs
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fleetward.installing.json_edits import appended, loads, removed
from fleetward_collector.clients.base import HookSettings
from fleetward_core.errors import FleetwardError

# What we install, or what a person wrote by hand. A script that also does other things is theirs.
_OURS = re.compile(r"""(test ! -x .* -m |['"][^'"]*/|[^\s;&|]*/)?fleetward['"]? hook""")
_BOM = codecs.BOM_UTF8.decode()
_EMPTY = "{}\n"


@dataclass(frozen=True)
class Change:
    file: Path
    before: str
    after: str

    def write(self) -> None:
        """Replaces the file in one step. A link to it, and its permissions, stay."""
        if _read(self.file) != self.before:
            raise FleetwardError(f"{self.file} has changed meanwhile; run this again")
        target = self.file.resolve()
        if target.exists() and not os.access(target, os.W_OK):
            raise FleetwardError(f"cannot write {self.file}: it is read-only")
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=target.parent) as folder:
                draft = Path(folder, target.name)
                draft.write_bytes(self.after.encode())
                if target.exists():
                    shutil.copymode(target, draft)
                draft.replace(target)
        except OSError as error:
            raise FleetwardError(f"cannot write {self.file}: {error.strerror}") from error


def planned(settings: HookSettings, command: str | None) -> Change:
    """The change that leaves our hooks with exactly that command, or with None, leaves none."""
    file = settings.file()
    before = _read(file)
    text = before.removeprefix(_BOM)
    text = text if text.strip() else _EMPTY
    _check(file, text)
    wanted = {"type": "command", "command": command, "timeout": settings.timeout}
    events = settings.events if command else ()
    edited = text
    while stale := next(_stale(loads(edited), events, command), None):
        edited = _pruned(edited, stale)
    present = {path[1] for path, _ in _ours(loads(edited))}
    for event in events:
        if event not in present:
            edited = _with_hook(edited, event, {"hooks": [wanted]})
    after = before if edited == text else _BOM * before.startswith(_BOM) + edited
    return Change(file, before, after)


def _read(file: Path) -> str:
    """Unlike `read_text`, this keeps the line endings and a byte order mark."""
    try:
        return file.read_bytes().decode()
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise FleetwardError(f"cannot read {file}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise FleetwardError(f"{file} is not UTF-8; save the file as UTF-8") from error


def _check(file: Path, text: str) -> None:
    try:
        document = loads(text)
    except json.JSONDecodeError as error:
        raise FleetwardError(f"{file}:{error.lineno} is not valid JSON: {error.msg}") from error
    if not isinstance(document, dict):
        raise FleetwardError(f"{file} must hold a JSON object")
    if not isinstance(hooks := document.get("hooks", {}), dict):
        raise FleetwardError(f"in {file}, `hooks` must be an object")
    for name, groups in hooks.items():
        # Events have capitals. A client may keep options of its own beside them.
        if name[:1].isupper() and not isinstance(groups, list):
            raise FleetwardError(f"in {file}, `hooks.{name}` must be a list")


def _ours(document: dict[str, Any]) -> Iterator[tuple[list[str | int], str]]:
    """Yields the path and the command of each of our hooks."""
    for event, groups in document.get("hooks", {}).items():
        for place, group in enumerate(groups if isinstance(groups, list) else ()):
            hooks = group.get("hooks") if isinstance(group, dict) else None
            for number, hook in enumerate(hooks if isinstance(hooks, list) else ()):
                if isinstance(hook, dict) and _OURS.fullmatch(str(hook.get("command"))):
                    yield ["hooks", event, place, "hooks", number], hook["command"]


def _stale(
    document: dict[str, Any], events: tuple[str, ...], command: str | None
) -> Iterator[list[str | int]]:
    """Installing leaves alone a hook of ours that a person has put on some other event."""
    for path, found in _ours(document):
        if command is None or (path[1] in events and found != command):
            yield path


def _pruned(text: str, path: list[str | int]) -> str:
    """Removes a hook, with the group, the event and the section that held nothing else."""
    hooks = loads(text)["hooks"]
    groups = hooks[path[1]]
    if len(groups[path[2]]["hooks"]) > 1:
        return removed(text, path)
    return removed(text, path[: 3 if len(groups) > 1 else 2 if len(hooks) > 1 else 1])


def _with_hook(text: str, event: str, group: dict[str, Any]) -> str:
    """It goes last, since a client may remember by their places which hooks a person trusts."""
    hooks = loads(text).get("hooks")
    if hooks is None:
        return appended(text, [], {event: [group]}, key="hooks")
    if event not in hooks:
        return appended(text, ["hooks"], [group], key=event)
    return appended(text, ["hooks", event], group)
