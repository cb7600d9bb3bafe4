"""Reads a working folder's git branch from its files, since `status` asks for every pane's."""

from contextlib import suppress
from pathlib import Path

import psutil

from fleetward_core.redaction import redacted

_BRANCH, _LINK = "ref: refs/heads/", "gitdir: "
_LONGEST_LINE = 4096
_NOT_IN_HEAD = ".invalid"  # what a repository in the reftable format has there


def branch_of_process(process: psutil.Process) -> str | None:
    """With a detached HEAD, it is the start of the commit's id."""
    with suppress(psutil.Error, OSError, ValueError):
        folder = Path(process.cwd())
        for git in (each / ".git" for each in (folder, *folder.parents)):
            if git.is_file():  # in a worktree or a submodule
                return _head(git.parent / _first_line(git).removeprefix(_LINK))
            if git.is_dir():
                return _head(git)
    return None


def _head(git: Path) -> str | None:
    head = _first_line(git / "HEAD") if (git / "HEAD").is_file() else ""
    name = head.removeprefix(_BRANCH) if head.startswith(_BRANCH) else head[:7]
    return None if name in ("", _NOT_IN_HEAD) else redacted(name)


def _first_line(file: Path) -> str:
    with file.open(encoding="utf-8", errors="replace") as lines:
        return lines.readline(_LONGEST_LINE).strip()
