"""A wrapper for the tmux commands that we use. They are chained, as each call costs a process."""

import os
import secrets
import shlex
import shutil
import socket as sockets
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fleetward_core.errors import FleetwardError
from fleetward_core.settings import Settings
from fleetward_core.vocabulary import Mode
from fleetward_terminal.capture import Capture

# Pane options that `fleetward run` sets.
INSTANCE_OPTION = "@fleetward_instance"
MODE_OPTION = "@fleetward_mode"
HELPER_OPTION = "@fleetward_helper"

_PANES_PER_CALL = 100  # tmux refuses a command line much longer than this makes
_HISTORY_LINES = 2000
_NO_SERVER = ("no server running", "No such file or directory", "no current target")
_FORMATS = (
    "pane_id", "pane_pid", "pid", "start_time", "session_name", "window_index", "window_name",
    "automatic-rename", "pane_current_path", "pane_title", "cursor_x", "cursor_y", "pane_width",
    "pane_dead", "pane_dead_status", "pane_in_mode", "pane_synchronized", "pane_input_off",
    "window_active_clients", "window_activity", INSTANCE_OPTION, MODE_OPTION, HELPER_OPTION,
)  # fmt: skip
# Unguessable, so that no title, folder or screen can forge a field or a pane.
_FIELD, _RECORD = f"<{secrets.token_hex(6)}>", f"[{secrets.token_hex(6)}]"
_FORMAT = _RECORD + _FIELD.join(f"#{{{name}}}" for name in _FORMATS) + _FIELD


class TmuxError(FleetwardError):
    """A tmux command failed."""


@dataclass(frozen=True)
class Pane:
    """The state of one pane, as tmux reports it."""

    id: str
    server: str  # a restarted server hands out the same pane ids again
    pid: int
    session: str
    place: str  # session:window/folder, or the instance that an orchestrator runs in it
    title: str
    cursor: tuple[int, int]
    width: int
    dead: bool
    exit_status: int | None  # None also for a process that a signal ended
    in_copy_mode: bool
    synchronized: bool
    input_off: bool
    watched: bool  # a person has this window on their screen
    output_at: int  # whole seconds, and for any pane of the window
    instance: str | None
    mode: Mode | None
    is_helper: bool
    is_managed: bool = False  # an orchestrator made its session, and runs a CLI in its shell


@dataclass(frozen=True)
class ForeignSessions:
    """The tmux sessions that another program manages, which it marks with a name prefix."""

    prefix: str
    why_reserved: str  # shown to a user who picks a name with this prefix
    instance_in: Callable[[str], str | None]  # from a session's name; None if it is not theirs


def is_installed() -> bool:
    return shutil.which("tmux") is not None


def default_socket() -> Path:
    """The server that a plain `tmux` would talk to from here."""
    if inside := os.environ.get("TMUX"):
        return Path(inside.rsplit(",", 2)[0])
    return _socket_folder() / "default"


def running_sockets() -> list[Path]:
    """The user's servers that `tmux` or `tmux -L NAME` has started, and that still run."""
    found = []
    for path in sorted(_socket_folder().glob("*")):
        # A server that has ended leaves its socket behind.
        with suppress(OSError), sockets.socket(sockets.AF_UNIX) as probe:
            if path.is_socket() and path.stat().st_uid == os.getuid():
                probe.setblocking(False)
                probe.connect(os.fspath(path))
                found.append(path)
    return found


def _socket_folder() -> Path:
    return Path(os.environ.get("TMUX_TMPDIR") or "/tmp") / f"tmux-{os.getuid()}"


def chosen_socket(settings: Settings) -> Path:
    return (settings.tmux_socket or default_socket()).expanduser().absolute()


class Tmux:
    """One tmux server, reached through its socket."""

    def __init__(
        self,
        socket: Path,
        user_config: bool = True,
        foreign_sessions: Sequence[ForeignSessions] = (),
    ) -> None:
        """A server that we start reads the user's tmux.conf, unless `user_config` is off."""
        self.socket = socket
        self.foreign_sessions = foreign_sessions
        self._config = None if user_config else os.devnull

    def attach_command(self, session: str) -> str:
        server = [] if self.socket == default_socket() else ["-S", str(self.socket)]
        return shlex.join(["tmux", *server, "attach", "-t", session])

    def run(self, *commands: Sequence[str]) -> str:
        """Run commands as one chain, which no other client's command can come between."""
        output, problem = self._call(commands)
        if problem:
            raise TmuxError(f"tmux: {problem}")
        return output

    def panes(self) -> list[Pane]:
        if not os.path.lexists(self.socket) and is_installed():
            return []  # starting tmux to hear this is much of an idle daemon's work
        output, problem = self._call([["list-panes", "-a", "-F", _FORMAT]])
        if problem and not any(sign in problem for sign in _NO_SERVER):
            raise TmuxError(f"tmux: {problem}")
        # A window that is linked into several sessions is listed once for each.
        listed: dict[str, Pane] = {}
        for record in output.split(_RECORD)[1:]:
            pane = _parse(record, self.foreign_sessions)
            listed.setdefault(pane.id, pane)
        return list(listed.values())

    def capture(self, pane_ids: Sequence[str]) -> dict[str, str]:
        """Each pane's screen. One that has closed meanwhile is left out."""
        screens: dict[str, str] = {}
        remaining = list(pane_ids)
        while remaining:
            group = remaining[:_PANES_PER_CALL]
            output, _ = self._call(
                [
                    command
                    for pane_id in group
                    for command in (_capture(pane_id), ["display-message", "-p", _RECORD])
                ]
            )
            *taken, _ = output.split(_RECORD)
            for position, screen in enumerate(taken):
                screens[group[position]] = screen.removeprefix("\n") if position else screen
            # A missing pane aborts the rest of its chain, so go on from the one after it.
            del remaining[: min(len(taken) + 1, len(group))]
        return screens

    def look(self, pane_id: str) -> tuple[Pane, Capture]:
        """One pane's state and screen, from the same moment."""
        output = self.run(_capture(pane_id), ["display-message", "-p", "-t", pane_id, _FORMAT])
        screen, _, record = output.partition(_RECORD)
        pane = _parse(record, self.foreign_sessions)
        return pane, Capture(screen, pane.title, pane.cursor)

    def history(self, pane_id: str) -> list[str]:
        """The plain lines of a pane's screen, and of its recent scrollback."""
        return self.run(["capture-pane", "-p", "-S", f"-{_HISTORY_LINES}", "-t", pane_id]).split(
            "\n"
        )

    def paste(self, pane: Pane, text: str) -> None:
        """Bracketed, so that the client takes it as text. A paste reaches only its own pane."""
        buffer = f"fleetward-{secrets.token_hex(4)}"
        self.run(
            ["set-buffer", "-b", buffer, "--", literal(text)],
            ["paste-buffer", "-p", "-d", "-b", buffer, "-t", pane.id],
        )

    def press(self, pane: Pane, key: str) -> None:
        send = ["send-keys", "-t", pane.id, key]
        if not pane.synchronized:
            self.run(send)
            return
        # Otherwise the key would go to every pane of the window.
        option = ["set-option", "-p", "-t", pane.id]
        own = self.run(["show-options", "-p", "-v", "-t", pane.id, "synchronize-panes"]).strip()
        restore = ["synchronize-panes", own] if own else ["-u", "synchronize-panes"]
        self.run([*option, "synchronize-panes", "off"], send, [*option, *restore])

    def last_key_at(self, pane: Pane) -> float:
        """When a person who is in this pane last pressed a key."""
        listed, _ = self._call([["list-clients", "-F", "#{pane_id} #{client_activity}"]])
        clients = (line.split() for line in listed.splitlines())
        return max((float(at) for pane_id, at in clients if pane_id == pane.id), default=0)

    def leave_copy_mode(self, pane: Pane) -> None:
        self.run(["copy-mode", "-q", "-t", pane.id])

    def _call(self, commands: Sequence[Sequence[str]]) -> tuple[str, str]:
        from libtmux import Server  # slow to import, and most commands run no tmux
        from libtmux.exc import LibTmuxException

        arguments = [word for command in commands for word in (*command, ";")][:-1]
        try:
            # Without -u, tmux blanks what is not ASCII when our locale is not UTF-8.
            result = Server(socket_path=self.socket, config_file=self._config).cmd("-u", *arguments)
        except (LibTmuxException, OSError) as error:
            raise TmuxError(f"cannot run tmux: {str(error) or 'it is not installed'}") from error
        problem = " ".join(result.stderr) or ("it failed" if result.returncode else "")
        return "\n".join(result.stdout), problem


def literal(argument: str) -> str:
    """Escapes a trailing semicolon, which tmux would read as the end of the command."""
    return argument[:-1] + r"\;" if argument.endswith(";") else argument


def _capture(pane_id: str) -> list[str]:
    return ["capture-pane", "-p", "-e", "-t", pane_id]


def _parse(record: str, foreign_sessions: Sequence[ForeignSessions]) -> Pane:
    values = dict(zip(_FORMATS, record.split(_FIELD), strict=False))
    window = values["window_index" if values["automatic-rename"] == "1" else "window_name"]
    instances = (foreign.instance_in(values["session_name"]) for foreign in foreign_sessions)
    managed = next(filter(None, instances), None)
    return Pane(
        id=values["pane_id"],
        server=f"{values['pid']}@{values['start_time']}",
        pid=int(values["pane_pid"]),
        session=values["session_name"],
        place=managed
        or f"{values['session_name']}:{window}/{Path(values['pane_current_path']).name}",
        title=values["pane_title"],
        cursor=(int(values["cursor_x"]), int(values["cursor_y"])),
        width=int(values["pane_width"]),
        dead=values["pane_dead"] == "1",
        exit_status=int(values["pane_dead_status"]) if values["pane_dead_status"] else None,
        in_copy_mode=values["pane_in_mode"] != "0",
        synchronized=values["pane_synchronized"] == "1",
        input_off=values["pane_input_off"] == "1",
        watched=values["window_active_clients"] not in ("", "0"),
        output_at=int(values["window_activity"]),
        instance=values[INSTANCE_OPTION] or None,
        mode=next((mode for mode in Mode if mode == values[MODE_OPTION]), None),
        is_helper=values[HELPER_OPTION] == "1",
        is_managed=managed is not None,
    )
