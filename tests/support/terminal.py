"""Runs a command in a pseudo-terminal, where Ctrl-C and Ctrl-S do what they do for a person."""

import os
import pty
import select
import subprocess
import sys
from contextlib import contextmanager, suppress

from tests.support import wait_until

CTRL_C, CTRL_Q, CTRL_S = b"\x03", b"\x11", b"\x13"

# A shell's background job ignores SIGINT, and so would all that it starts.
_LOGIN = """import os, signal, sys
os.login_tty(0)
signal.signal(signal.SIGINT, signal.SIG_DFL)
os.execv(sys.argv[1], sys.argv[1:])"""


class Terminal:
    def __init__(self, process, descriptor):
        self.process, self._descriptor, self._shown = process, descriptor, b""

    def press(self, keys):
        os.write(self._descriptor, keys)

    def text(self):
        with suppress(OSError):  # the command has ended
            while select.select([self._descriptor], [], [], 0)[0]:
                if not (more := os.read(self._descriptor, 65_536)):
                    break
                self._shown += more
        return self._shown.decode(errors="replace").replace("\r\n", "\n")

    def wait_for(self, text):
        wait_until(lambda: text in self.text())

    def exit_status(self):
        def has_ended():
            self.text()
            return self.process.poll() is not None

        wait_until(has_ended)
        return self.process.returncode


@contextmanager
def in_terminal(*command):
    ours, theirs = pty.openpty()
    words = [sys.executable, "-S", "-c", _LOGIN, *map(str, command)]
    with subprocess.Popen(words, stdin=theirs) as process:
        os.close(theirs)
        try:
            yield Terminal(process, ours)
        finally:
            process.kill()
            os.close(ours)
