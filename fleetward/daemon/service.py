"""Describes the daemon to the user's service manager: systemd on Linux, launchd on macOS."""

import os
import plistlib
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from fleetward_collector.clients import CLIENTS
from fleetward_core.errors import FleetwardError
from fleetward_core.home import HOME_VARIABLE, Home

_UNIT, _LABEL = "fleetward.service", "local.fleetward"
# A service has none of the shell's variables. These lead to tmux, the agents' files and a proxy.
_KEPT = re.compile(
    r"PATH|PYTHONPATH|LANG|LC_ALL|TMUX_TMPDIR|XDG_(CONFIG|DATA)_HOME|FLEETWARD_\w+|(?i:(https?|no)_proxy)"
)


@dataclass(frozen=True)
class Service:
    """A service's file, and the manager's commands that start and stop it."""

    file: Path
    content: bytes
    start: Sequence[Sequence[str]]
    stop: Sequence[str]
    note: str


def service_for(home: Home, up_options: Sequence[str] = ()) -> Service:
    command = [sys.executable, "-P", "-m", "fleetward", "up", *up_options]
    folders = {client.history.variable for client in CLIENTS if client.history}
    kept = {
        name: value
        for name, value in os.environ.items()
        if _KEPT.fullmatch(name) or name in folders
    }
    variables = kept | {HOME_VARIABLE: str(home.path)}
    if sys.platform == "darwin":
        return _launchd(command, variables, home.log)
    return _systemd(command, variables)


def _systemd(command: Sequence[str], variables: Mapping[str, str]) -> Service:
    program, *arguments = command
    words = [program, *(argument.replace("$", "$$") for argument in arguments)]
    lines = [
        "[Unit]",
        "Description=fleetward",
        "",
        "[Service]",
        f"ExecStart={' '.join(map(_quoted, words))}",
        *(f"Environment={_quoted(f'{name}={value}')}" for name, value in variables.items()),
        "Restart=on-failure",
        "RestartSec=10",
        "# Agents that it has started, and their tmux server, must outlive it.",
        "KillMode=process",
        "",
        "[Install]",
        "WantedBy=default.target",
    ]
    folder = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "systemd/user"
    manager = ["systemctl", "--user"]
    return Service(
        folder / _UNIT,
        os.fsencode("\n".join(lines) + "\n"),
        [[*manager, "daemon-reload"], [*manager, "enable", _UNIT], [*manager, "restart", _UNIT]],
        [*manager, "disable", "--now", _UNIT],
        "`journalctl --user --unit fleetward` shows its log, with the dashboard's address.\n"
        "`loginctl enable-linger` keeps it running after you log out.",
    )


def _quoted(word: str) -> str:
    """See "Quoting" in systemd.syntax(7), and "Specifiers" in systemd.unit(5)."""
    escaped = re.sub(r'[\\"\x00-\x1f]', lambda found: f"\\x{ord(found[0]):02x}", word)
    return f'"{escaped.replace("%", "%%")}"'


def _launchd(command: Sequence[str], variables: Mapping[str, str], log: Path) -> Service:
    job = {
        "Label": _LABEL,
        "ProgramArguments": list(command),
        "EnvironmentVariables": dict(variables),
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},
        "AbandonProcessGroup": True,
        "StandardOutPath": str(log),
        "StandardErrorPath": str(log),
    }
    try:
        content = plistlib.dumps(job)
    except ValueError as error:
        raise FleetwardError(f"a path or variable cannot be given to launchd: {error}") from None
    file, domain = Path.home() / f"Library/LaunchAgents/{_LABEL}.plist", f"gui/{os.getuid()}"
    return Service(
        file,
        content,
        [["launchctl", "bootstrap", domain, str(file)]],
        ["launchctl", "bootout", f"{domain}/{_LABEL}"],
        f"Its log, with the dashboard's address, is {log}.",
    )
