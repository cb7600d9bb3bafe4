"""Splits Aider's chat history, one Markdown file for a whole repository, into its sessions.

A session has no id. It is given one from the file and its start, unless it restored the history:
then it goes on with the conversation before it.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from uuid import NAMESPACE_URL, uuid5

_HEADING = re.compile(r"# aider chat started at (\d{4}-\d\d-\d\d \d\d:\d\d:\d\d)")
_RESTORES = " --restore-chat-history"
_READY = "> Aider v"  # it follows the command line


class ChatHistory:
    """Tails the file, and knows the session of the latest line."""

    def __init__(self, file: Path) -> None:
        self.conversation: str | None = None  # None while a session is starting
        self.starts: list[float] = []  # of each session so far
        self.offset = 0
        self._file = file
        self._earlier: str | None = None
        self._is_restored = False

    def new_lines(self) -> Iterator[str]:
        """Raises OSError."""
        with self._file.open("rb") as stream:
            is_replaced = self._file.stat().st_size < self.offset
            self.offset = stream.seek(0 if is_replaced else self.offset)
            for raw in stream:
                if not raw.endswith(b"\n"):  # it is still being written
                    return
                self.offset += len(raw)
                line = raw.decode(errors="replace").rstrip("\r\n")
                self._follow(line)
                yield line

    def _follow(self, line: str) -> None:
        if heading := _HEADING.fullmatch(line):
            with suppress(ValueError, OverflowError):
                self.starts.append(datetime.fromisoformat(heading[1]).timestamp())  # local time
                self._earlier = self.conversation or self._earlier
                self.conversation, self._is_restored = None, False
        elif self.conversation is None and self.starts:
            self._is_restored |= _RESTORES in line
            if line.startswith(_READY):
                own = str(uuid5(NAMESPACE_URL, f"{self._file.as_uri()}#{self.starts[-1]}"))
                self.conversation = self._earlier if self._is_restored and self._earlier else own
