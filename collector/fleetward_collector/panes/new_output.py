"""Finds the new output on a screen, ignoring animation, typed messages and earlier lines."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import filterfalse

from fleetward_collector.questions import question_in
from fleetward_core.events import EventKind
from fleetward_terminal.profile import ConversationPatterns
from fleetward_terminal.screen import ScreenReading

_TIMER = re.compile(r"\b\d+(\.\d+)?(ms|s|m|h)\b|\b\d\d?:\d\d(:\d\d)?\b")
_DECORATION = re.compile(r"[\W_]+")
_BULLET = re.compile(r"^[^\w\s] ")
_MAX_REMEMBERED = 5000


class OutputDiffer:
    """Remembers the lines that one agent's screen has shown."""

    def __init__(self, patterns: ConversationPatterns) -> None:
        self._patterns = patterns
        self._seen: dict[int, None] = {}  # in order of first sight
        self._last_lines: set[str] = set()  # most lines stay, and need no second look
        self._counter: str | None = None

    def forget(self) -> None:
        """Forgets all lines, since a line that is repeated in a new turn is new work."""
        self._seen.clear()
        self._last_lines.clear()

    def take(self, reading: ScreenReading) -> Counter[EventKind]:
        """Counts the new characters of each kind in a reading, and remembers its lines."""
        kinds, lines = Counter[EventKind](), list(self._own_lines(reading))
        earlier, self._last_lines = self._last_lines, set(lines)
        for line in filterfalse(earlier.__contains__, lines):
            words = _DECORATION.sub("", _TIMER.sub("", self._patterns.volatile.sub("", line)))
            if words and hash(words) not in self._seen:
                self._seen[hash(words)] = None
                shows_tool = self._patterns.tool.match(line)
                kinds[EventKind.TOOL_OUTPUT if shows_tool else EventKind.OUTPUT] += len(
                    line.strip()
                )
        while len(self._seen) > _MAX_REMEMBERED:
            del self._seen[next(iter(self._seen))]
        if reading.counter not in (None, self._counter):
            kinds[EventKind.STREAMING] = 0
            self._counter = reading.counter
        return kinds

    def question(self, reading: ScreenReading) -> str | None:
        """What the last answer on the screen asks, if it waits for a person."""
        paragraphs = [""]
        for line in reading.transcript:
            words = _BULLET.sub("", self._patterns.volatile.sub("", line)).strip()
            if self._patterns.echo.match(line) or self._patterns.tool.match(line):
                paragraphs = []  # nothing up to the next blank line is the answer
            elif not any(map(str.isalnum, words)):
                paragraphs.append("")
            elif paragraphs:
                paragraphs[-1] += f" {words}"
        return question_in("\n".join(paragraphs))

    def _own_lines(self, reading: ScreenReading) -> Iterator[str]:
        """The conversation's lines, without the messages that a person or we typed in."""
        in_echo = False
        for line in reading.transcript:
            in_echo = bool(self._patterns.echo.match(line)) or (in_echo and line.startswith("  "))
            if not in_echo:
                yield line
