"""Detects two teams of agents on one project, from `.team_id` and the runner's processes.

The runner is the user's own command that starts a team (the setting `board.runner`).
"""

import os
import re
import shlex
import shutil
from contextlib import suppress
from pathlib import Path

import psutil

from fleetward_core.errors import FleetwardError
from fleetward_taskboard.file.lines import Lines, readable
from fleetward_taskboard.file.storage import read_bytes


def team_ids(project: Path) -> list[str]:
    """Returns the ids in `.team_id`, one per line. Structured content, such as JSON, is one id."""
    try:
        lines = [
            readable(line).strip() for line in Lines.of(read_bytes(project / ".team_id")).bare()
        ]
    except FleetwardError:
        return []
    ids = [line for line in lines if line and not line.startswith("#")]
    are_plain = all(re.fullmatch(r"[\w.@-]+", line) for line in ids)
    return list(dict.fromkeys(ids)) if are_plain else [" ".join(ids)]


def runners(project: Path, command: str | None) -> list[psutil.Process]:
    """Returns the processes that run `command` in the project's folder, the oldest first."""
    if command is None:
        return []
    forms = _command_lines(project, shlex.split(command))
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            words = process.cmdline()
            is_named = words and any(_stem(words[0]) == form[0] for form in forms)
            if is_named and process.uids().real == os.getuid() and Path(process.cwd()) == project:
                found += [process] if _normalised(project, words) in forms else []
    # A runner's forked workers share its command line, so keep only the topmost processes.
    tops = []
    for process in found:
        with suppress(psutil.Error):
            if not set(process.parents()) & set(found):
                tops.append((process.create_time(), process.pid, process))
    return [process for _, _, process in sorted(tops)]


def two_teams(ids: list[str], processes: list[psutil.Process]) -> str | None:
    if len(processes) > 1:
        older, newer = processes[0].pid, processes[-1].pid
        return f"two runners are at work on the project: process {older}, and the newer {newer}"
    if len(ids) > 1:
        return f"two teams claim the project in .team_id: {ids[0]}, and the newer {ids[-1]}"
    return None


def _command_lines(project: Path, words: list[str]) -> list[list[str]]:
    """Returns the command lines that `words` may appear as: a script shows its interpreter."""
    forms = [_normalised(project, words)]
    program = str(project / words[0]) if "/" in words[0] else shutil.which(words[0])
    with suppress(OSError), Path(program or "").open("rb") as file:
        if (first := file.readline(200).decode(errors="replace")).startswith("#!"):
            named = [w for w in first[2:].split() if _stem(w) != "env" and not w.startswith("-")]
            forms.append(_normalised(project, [*named[:1], program or "", *words[1:]]))
    return forms


def _normalised(project: Path, words: list[str]) -> list[str]:
    """Normalises a command line, so that `python3 -u ./run.py` equals `python run.py`."""
    rest = words[1:]
    while rest[1:] and rest[0] in ("-u", "-B", "-e", "-eu"):
        rest = rest[1:]
    return [_stem(words[0]), *(os.path.normpath(project / word) for word in rest)]


def _stem(program: str) -> str:
    return Path(program).name.lower().rstrip("0123456789.")
