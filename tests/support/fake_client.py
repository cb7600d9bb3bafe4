"""Runs fake_client_program.py in a real tmux pane."""

import os
import pty
import shlex
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from fleetward_collector.clients import profiles
from fleetward_collector.panes.watcher import PaneTarget
from fleetward_terminal.processes import ProcessTable
from tests.support import wait_until


class FakeClient:
    def __init__(self, tmux, *quirks, name="work", in_shell=False, width=100):
        self.tmux, self.name = tmux, name
        folder = tmux.socket.parent
        shutil.copy(Path(__file__).with_name("fake_client_program.py"), folder / "claude")
        self._log = folder / f"{name}.keys"
        self._log.write_text("")
        command = shlex.join([sys.executable, str(folder / "claude"), str(self._log), *quirks])
        session = ["new-session", "-d", "-P", "-F", "#{pane_id}", "-s", name, "-n", "main"]
        program = "bash --norc" if in_shell else f"exec {command}"
        self.id = tmux.run([*session, "-c", str(folder), "-x", str(width), "-y", "30", program])
        if in_shell:
            tmux.run(["send-keys", "-t", self.id, command, "Enter"])
        wait_until(lambda: "❯" in self.screen())
        pane, _ = tmux.look(self.id)
        self.agent = wait_until(lambda: ProcessTable().find_agent(pane.pid, profiles()))
        self.target = PaneTarget(pane, self.agent)

    def screen(self):
        return self.tmux.run(["capture-pane", "-p", "-t", self.id])

    def keys(self):
        return self._log.read_bytes().decode()

    @contextmanager
    def watched(self):
        """With a person's terminal attached."""
        self.tmux.run(["set-option", "-w", "-t", self.id, "window-size", "manual"])
        ours, theirs = pty.openpty()
        attach = ["tmux", "-S", self.tmux.socket, "attach", "-t", self.name]
        terminal = {"stdin": theirs, "stdout": theirs, "env": os.environ | {"TERM": "xterm"}}
        with subprocess.Popen(attach, **terminal) as client:
            try:
                wait_until(lambda: self.tmux.look(self.id)[0].watched)
                yield
            finally:
                client.kill()
                os.close(ours)
                os.close(theirs)
