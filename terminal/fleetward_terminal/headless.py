"""Runs a headless agent as our child, on our own streams, and ends or resumes it."""

import os
import subprocess
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress

import psutil

from fleetward_core.errors import FleetwardError
from fleetward_terminal.invocation import headless_options
from fleetward_terminal.launch import find_client
from fleetward_terminal.processes import AgentProcess, ProcessTable
from fleetward_terminal.profile import Profile, plain_profile
from fleetward_terminal.relaunch import stop


class HeadlessAgent:
    """One conversation, in one process after another. Any thread may call its methods."""

    def __init__(self, instance: str, profile: Profile | None) -> None:
        self.instance = instance
        self.profile = profile or plain_profile("agent")
        self.environment: Mapping[str, str] = {}
        self.process: AgentProcess | None = None  # the latest
        self.conversation: str | None = None  # these two are set by its watcher
        self.transcript_is_lost = False
        self.was_ended = False  # by us, and not resumed: its own exit status then means nothing
        self.is_closed = False  # it is never started again
        self._without_prompt: list[str] | None = None
        self._child: subprocess.Popen[bytes] | None = None
        self._changing = threading.Lock()

    @property
    def is_running(self) -> bool:
        return self.process is not None and self.process.is_alive()

    @property
    def is_resumable(self) -> bool:
        """Whether its conversation and its options are known."""
        return bool(self._without_prompt and self.conversation)

    @property
    def can_resume(self) -> bool:
        return self.is_resumable and not (self.transcript_is_lost or self.is_closed)

    @property
    def is_changing(self) -> bool:
        return self._changing.locked()

    def start(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        end = find_client(command, [self.profile])[0] + 1
        options = headless_options(list(command[end:]), self.profile)
        self._without_prompt = None if options is None else [*command[:end], *options]
        self.environment = environment
        with self._changing:
            self._spawn(command, stdin=None)

    def resume(self, message: str) -> None:
        """Ends its processes, if any, and gives the same conversation the message."""
        with self._changing:
            rules, command = self.profile.resume_headless, self._without_prompt
            if not (rules and command and self.can_resume):
                raise FleetwardError("its conversation cannot be resumed")
            self._end()
            values = {"{conversation}": self.conversation or "", "{message}": message}
            if not self.is_closed:
                # The first process has read the prompt, and the rest is not for this one.
                words = [values.get(word, word) for word in rules.arguments]
                self._spawn([*command, *words], stdin=subprocess.DEVNULL)

    def end(self) -> None:
        with self._changing:
            self._end()

    def signal(self, number: int) -> None:
        """Takes no lock, since a signal handler calls it."""
        if self._child:
            self._child.send_signal(number)

    def status(self, close: bool) -> int | None:
        """Its exit status, or None while it runs or is being resumed. Negative for a signal.

        With `close`, a status is final: no action can resume the agent after it.
        """
        if not self._changing.acquire(blocking=False):
            return None
        try:
            status = self._child.poll() if self._child else None
            self.is_closed |= close and status is not None
            return status
        finally:
            self._changing.release()

    def _end(self) -> None:
        if not (self.process and self.process.is_alive()):
            return
        self.was_ended = True
        tree = list(ProcessTable().tree(self.process.process.pid))
        if self.profile.resume_headless and self.profile.resume_headless.needs_kill:
            for member in tree:
                # Its tools have groups of their own, and still get the time to clean up.
                with suppress(psutil.Error, OSError):
                    if os.getpgid(member.pid) == os.getpgrp():
                        member.kill()
        for member in tree:
            with suppress(psutil.NoSuchProcess):
                stop(AgentProcess(member, self.profile))

    def _spawn(self, command: Sequence[str], stdin: int | None) -> None:
        try:
            # It stays in our process group, so the terminal's keys and job control reach it. It
            # keeps inherited descriptors too, such as that of a shell's `<(...)`.
            child = subprocess.Popen(command, env=self.environment, stdin=stdin, close_fds=False)
        except OSError as error:
            raise FleetwardError(f"cannot start {command[0]!r}: {error.strerror}") from error
        self.process = AgentProcess(psutil.Process(child.pid), self.profile)
        self._child, self.was_ended = child, False
