"""Finds the agent process in a pane, and measures the activity of the tools that it runs."""

import os
import re
import subprocess
import termios
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from pathlib import Path

import psutil

from fleetward_core.home import EXEC_HOME_VARIABLE
from fleetward_terminal.profile import Profile, plain_profile, profile_of_program

_INTERPRETER = re.compile(r"(node(js)?|bun|[Pp]ython[\d.]*)")
_SHELLS = ("sh", "bash", "dash", "zsh")
_WAITING_PROGRAMS = ("sleep", "gh", "kubectl", "inotifywait")
_BUSY_CPU_SHARE = 0.02
_BUSY_BYTES_PER_S = 20_000
_HAS_PROC = psutil.LINUX
_LOCAL_MODES = 3  # their place among a terminal's attributes
_GONE = (psutil.Error, OSError)
_STATE, _PARENT, _FOREGROUND_GROUP, _EXIT_CODE = 0, 1, 5, 49  # their places in `_stat`
_STAT_BYTES = 4096


@dataclass(frozen=True)
class AgentProcess:
    """An agent's process, and the profile of its client."""

    process: psutil.Process  # knows its start time, so a reused pid is not mistaken for it
    profile: Profile

    def is_alive(self) -> bool:
        try:
            return self.process.is_running() and self.process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False
        except psutil.AccessDenied:  # macOS hides the status of another user's process
            return True

    def headless_arguments(self) -> list[str] | None:
        """Its arguments if it does one task and exits, with no screen to type into."""
        with suppress(*_GONE):
            arguments = self.process.cmdline()[1:]
            names = (word.partition("=")[0] for word in takewhile("--".__ne__, arguments))
            if any(map(self.profile.headless.fullmatch, names)):
                return arguments
        return None

    def is_under_exec(self) -> bool:
        """Whether `fleetward exec` supervises it, with a daemon of its own."""
        with suppress(*_GONE):
            return EXEC_HOME_VARIABLE in self.process.environ()
        return False

    def reads_keys(self) -> bool:
        """Whether its terminal passes on each key, as a client's screen needs. True if unknown."""
        with suppress(*_GONE, termios.error):
            descriptor = os.open(self.process.terminal() or "", os.O_NOCTTY | os.O_NONBLOCK)
            try:
                return not termios.tcgetattr(descriptor)[_LOCAL_MODES] & termios.ICANON
            finally:
                os.close(descriptor)
        return True

    def has_keyboard(self, pane_pid: int, table: "ProcessTable | None" = None) -> bool:
        """Whether the agent reads the pane's keys. After a crash or Ctrl-Z, a shell does.

        Before a key is sent, give no `table`, so that the answer is of this moment.
        """
        return (table or ProcessTable()).is_in_foreground(self.process, pane_pid)


class ProcessTable:
    """A snapshot of the machine's processes. Each fact is read on first use."""

    def __init__(self) -> None:
        self._in_foreground: dict[tuple[psutil.Process, int], bool] = {}

    @cached_property
    def _children(self) -> dict[int, list[int]]:
        children = defaultdict(list)
        for pid in psutil.pids():
            with suppress(*_GONE):
                parent = int(_stat(pid)[_PARENT]) if _HAS_PROC else psutil.Process(pid).ppid()
                children[parent].append(pid)
        return children

    @cached_property
    def _foreground_groups(self) -> dict[int, int]:
        listed = subprocess.run(["ps", "-A", "-o", "pid=", "-o", "tpgid="], capture_output=True)
        rows = (line.split() for line in listed.stdout.splitlines())
        return {int(row[0]): int(row[1]) for row in rows if len(row) == 2}

    def foreground_group(self, pid: int) -> int | None:
        """The process group that reads the terminal which this process belongs to."""
        if not _HAS_PROC:
            return self._foreground_groups.get(pid)
        return int(_stat(pid)[_FOREGROUND_GROUP])

    def is_in_foreground(self, process: psutil.Process, pane_pid: int) -> bool:
        """Whether it runs, and is in the group that reads the pane's terminal."""
        key = process, pane_pid
        if key not in self._in_foreground:
            try:
                self._in_foreground[key] = (
                    process.is_running()
                    and not _is_halted(process)
                    and os.getpgid(process.pid) == self.foreground_group(pane_pid)
                )
            except _GONE:
                self._in_foreground[key] = False
        return self._in_foreground[key]

    def descendants(self, pid: int) -> list[int]:
        """The nearest first."""
        found = [pid]
        for member in found:
            found += [child for child in self._children.get(member, ()) if child not in found]
        return found[1:]

    def tree(self, pid: int) -> Iterator[psutil.Process]:
        """A process and its descendants, the nearest first."""
        for member in (pid, *self.descendants(pid)):
            with suppress(*_GONE):
                yield psutil.Process(member)

    def find_agent(
        self, pane_pid: int, profiles: Sequence[Profile], named: Sequence[str] = ()
    ) -> AgentProcess | None:
        with suppress(*_GONE):
            foreground = self.foreground_group(pane_pid)
            for process in self.tree(pane_pid):
                with suppress(*_GONE):
                    if os.getpgid(process.pid) != foreground:
                        continue
                    if profile := profile_of_command(process.cmdline(), profiles, named):
                        return AgentProcess(process, profile)
        return None


def _stat(pid: int) -> list[bytes]:
    """The fields of `/proc/PID/stat` after the name, which may itself hold spaces and brackets.

    A poll reads hundreds, and psutil takes several times as long over each.
    """
    with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:  # noqa: PTH123
        if fields := file.read(_STAT_BYTES).rpartition(b")")[2].split():
            return fields
    raise ProcessLookupError(pid)


def _is_halted(process: psutil.Process) -> bool:
    if _HAS_PROC:
        return _stat(process.pid)[_STATE] in (b"Z", b"T")
    return process.status() in (psutil.STATUS_ZOMBIE, psutil.STATUS_STOPPED)


def running_agents(profiles: Sequence[Profile]) -> list[AgentProcess]:
    """This user's agents, in any terminal. A launcher stands for the program that it starts."""
    found: dict[int, tuple[AgentProcess, int, int]] = {}  # by pid, with its parent and its group
    for pid in psutil.pids():
        with suppress(*_GONE):
            process = psutil.Process(pid)
            profile = profile_of_command(process.cmdline(), profiles)
            if profile and process.uids().real == os.getuid():
                found[pid] = AgentProcess(process, profile), process.ppid(), os.getpgid(pid)
    kinds = {pid: (agent.profile.name, group) for pid, (agent, _, group) in found.items()}
    return [agent for pid, (agent, parent, _) in found.items() if kinds.get(parent) != kinds[pid]]


def client_among(processes: Sequence[psutil.Process], profiles: Sequence[Profile]) -> str | None:
    """The name of the first client among them. One with another HOME is not of this fleet."""
    for process in processes:
        with suppress(*_GONE):
            profile = profile_of_command(process.cmdline(), profiles)
            if profile and process.environ().get("HOME") == os.environ.get("HOME"):
                return profile.name
    return None


def profile_of_command(
    words: list[str], profiles: Sequence[Profile], named: Sequence[str] = ()
) -> Profile | None:
    """The profile of a command line. `named` lists programs to watch without a profile."""
    program, *arguments = words or [""]
    script = next((word for word in arguments if not word.startswith("-")), "")
    name = program.rpartition("/")[2]
    if _INTERPRETER.fullmatch(name):
        program = script
    names = [name, program.rpartition("/")[2], *([Path(script).name] if name in _SHELLS else [])]
    plain = next((plain_profile(one) for one in names if one and one in named), None)
    return profile_of_program(program, profiles) or plain


def unreaped_status(pid: int) -> int | None:
    """The exit status of a zombie process that tmux has not reaped yet. Linux only."""
    with suppress(OSError, IndexError):
        fields = _stat(pid)
        if fields[_STATE] == b"Z" and os.WIFEXITED(status := int(fields[_EXIT_CODE])):
            return os.WEXITSTATUS(status)
    return None


@dataclass(frozen=True)
class ToolState:
    """What an agent's tool processes were doing between two samples."""

    running: bool = False
    waiting: bool = False  # on purpose, as `sleep` does
    busy: bool = False


class ToolSampler:
    """Compares samples of the processes that an agent started during its turn."""

    def __init__(self, agent: AgentProcess, turn_started_at: float | None) -> None:
        self._agent = agent
        self._turn_started_at = turn_started_at
        self._usage: dict[psutil.Process, tuple[float, int]] = {}
        self.sampled_at = 0.0

    def sample(self, table: ProcessTable, now: float) -> ToolState:
        before, elapsed = self._usage, now - self.sampled_at
        self._usage, self.sampled_at, waiting = {}, now, False
        for pid in table.descendants(self._agent.process.pid):
            with suppress(*_GONE):
                # The agent's own helpers share its process group. Its tools get their own.
                is_helper = os.getpgid(pid) == os.getpgid(self._agent.process.pid)
                if not is_helper and self._is_of_turn(process := psutil.Process(pid)):
                    self._usage[process] = cpu_and_io(process)
                    waiting |= process.name() in _WAITING_PROGRAMS
        # Hooks and status-line commands come and go. A tool is there for two samples.
        lasting = before.keys() & self._usage.keys()
        cpu = sum(self._usage[process][0] - before[process][0] for process in lasting)
        moved = sum(self._usage[process][1] - before[process][1] for process in lasting)
        return ToolState(
            running=bool(lasting),
            waiting=bool(lasting) and waiting,
            busy=cpu > _BUSY_CPU_SHARE * elapsed or moved > _BUSY_BYTES_PER_S * elapsed,
        )

    def _is_of_turn(self, process: psutil.Process) -> bool:
        if process.status() == psutil.STATUS_ZOMBIE:
            return False
        return self._turn_started_at is None or process.create_time() >= self._turn_started_at


def cpu_and_io(process: psutil.Process) -> tuple[float, int]:
    """CPU seconds, with those of children that have ended, and bytes moved."""
    times, moved = process.cpu_times(), 0
    with suppress(AttributeError, psutil.AccessDenied):  # macOS has no such counters
        counters = process.io_counters()
        moved = counters.read_chars + counters.write_chars
    return times.user + times.system + times.children_user + times.children_system, moved
