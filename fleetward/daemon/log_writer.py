"""Writes the log from a thread of its own, so that a stalled reader blocks no other thread."""

import os
import threading
from collections import deque
from collections.abc import Callable
from typing import TextIO

_MAX_WAITING_BYTES = 2**20
_FLUSH_S = 2


class LogWriter:
    """A bounded queue of log lines. `describe_gap` formats the notice of dropped lines."""

    def __init__(self, stream: TextIO, describe_gap: Callable[[int], str]) -> None:
        # Write to the descriptor: Python would wait for the stream's buffer lock at exit.
        self._descriptor, self._encoding = stream.fileno(), stream.encoding
        self._describe_gap = describe_gap
        self._waiting = deque[bytes]()
        self._waiting_bytes = self._dropped = 0
        self._is_writing = False
        self._changed = threading.Condition()
        threading.Thread(target=self._run, name="log", daemon=True).start()

    def write(self, text: str) -> None:
        """Never blocks. When the queue is full, the oldest lines are dropped."""
        lines = self._encode(text)
        with self._changed:
            self._waiting.append(lines)
            self._waiting_bytes += len(lines)
            while self._waiting_bytes > _MAX_WAITING_BYTES and len(self._waiting) > 1:
                self._dropped += self._pop().count(b"\n")
            self._changed.notify_all()

    def flush(self) -> None:
        """Gives up after a moment, so that a stalled reader cannot prevent an exit."""
        with self._changed:
            self._changed.wait_for(lambda: not (self._waiting or self._is_writing), _FLUSH_S)

    def _run(self) -> None:
        while True:
            with self._changed:
                self._is_writing = False
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._waiting)
                lines, dropped = self._pop(), self._dropped
                self._dropped, self._is_writing = 0, True
            rest = self._encode(self._describe_gap(dropped)) + lines if dropped else lines
            try:
                while rest:
                    rest = rest[os.write(self._descriptor, rest) :]
            except OSError:  # such as a full disk, or a terminal that was closed
                with self._changed:
                    self._dropped += dropped + lines.count(b"\n")

    def _pop(self) -> bytes:
        lines = self._waiting.popleft()
        self._waiting_bytes -= len(lines)
        return lines

    def _encode(self, text: str) -> bytes:
        return f"{text}\n".encode(self._encoding, "replace")
