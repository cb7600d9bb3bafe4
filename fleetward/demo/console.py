"""The simulated agent's terminal: a transcript, a status line and an input box."""

import os
import re
import select
import shutil
import sys
import termios
import textwrap
import time
import tty
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

ENTER, ESCAPE = "\r", "\x1b"

_PASTE_START = "\x1b[200~"
_KEY = re.compile(r"\x1b\[200~(.*?)\x1b\[201~|\x1b\[[\d;]*[A-Za-z~]|.", re.DOTALL)


@contextmanager
def raw_terminal() -> Iterator[None]:
    before = termios.tcgetattr(0)
    tty.setraw(0)
    print("\x1b[?2004h", end="")  # bracketed paste
    try:
        yield
    finally:
        termios.tcsetattr(0, termios.TCSADRAIN, before)
        print("\x1b[?2004l\x1b[999;1H\nGoodbye.")


class Console:
    """Draws the screen, and reads keys."""

    def __init__(self) -> None:
        self.lines: deque[str] = deque(maxlen=200)
        self.draft = ""
        self.question: str | None = None
        self.busy_since: float | None = None
        self._drawn = ""

    def read(self, wait_s: float) -> str:
        typed = b""
        while (
            not typed.endswith(b"\x04") and select.select([0], [], [], 0.02 if typed else wait_s)[0]
        ):
            typed += os.read(0, 65_536) or b"\x04"
        return typed.decode(errors="replace")

    def keys(self, wait_s: float) -> Iterator[str]:
        """Draw, then yield Enter and Escape. Other keys edit the draft."""
        self._draw()
        for match in _KEY.finditer(self.read(wait_s)):
            key = match[0]
            if key in ("\x03", "\x04"):
                raise SystemExit(0)
            if key in (ENTER, ESCAPE):
                yield key
            elif key == "\x7f":
                self.draft = self.draft[:-1]
            elif self.question is None and (key.isprintable() or key.startswith(_PASTE_START)):
                self.draft += " ".join(match[1].split()) if match[1] is not None else key

    def _draw(self) -> None:
        width, height = shutil.get_terminal_size()

        def wrapped(line: str) -> list[str]:
            return textwrap.wrap(line, width - 1, subsequent_indent="  ") or [""]

        rows = [row for line in self.lines for row in wrapped(line)]
        if self.question:
            below = ["", *wrapped(self.question), "» 1. Yes", "  2. No (esc)"]
        else:
            box = wrapped(f"» {self.draft}")
            below = ["", self._status(), "═" * width, *box, "═" * width, "  simulated agent"]
        rows = [*rows, *below][-height:]
        cursor = "" if self.question else f"\x1b[{len(rows) - 2};{max(len(rows[-3]), 2) + 1}H"
        frame = "\x1b[H" + "\r\n".join(f"\x1b[2K{row}" for row in rows) + "\x1b[J" + cursor
        if frame != self._drawn:
            self._drawn = frame
            sys.stdout.write(frame)
            sys.stdout.flush()

    def _status(self) -> str:
        if self.busy_since is None:
            return ""
        elapsed = time.monotonic() - self.busy_since
        return f"{'◐◓◑◒'[int(elapsed * 2) % 4]} Working ({elapsed:.0f}s, esc to interrupt)"
