"""Saves which instances are open, so that a restarted daemon can end those that have gone."""

import json
from collections import Counter
from collections.abc import Container, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from fleetward_collector.dialects.base import text
from fleetward_collector.panes.conditions import PaneCondition
from fleetward_collector.panes.tracker import PaneReport
from fleetward_core.content.json_values import json_object
from fleetward_core.events import digest
from fleetward_core.files import replace_text
from fleetward_core.home import Home
from fleetward_core.vocabulary import Activity

# Nobody saw how it ended, so this is neither a crash nor a clean exit.
_UNSEEN_END = PaneCondition(Activity.EXITED, "it ended while fleetward was not watching")


class OpenInstances:
    """The instances that have no stored end, kept in a file in the home folder."""

    def __init__(self, file: Path | None = None) -> None:
        """With no file, nothing is saved."""
        self._file = file
        self._saved: dict[str, str | None] = {}  # each instance's client
        if file:
            with suppress(OSError):
                listed = json_object(file.read_text(errors="replace"))
                self._saved = {name: text(client) for name, client in listed.items()}
        self._open, self._inherited = dict(self._saved), dict(self._saved)

    @classmethod
    def of(cls, home: Home, server: str) -> Self:
        """Uses one file for each server, so that a daemon ends only the instances of its own."""
        return cls(home.folder("watched") / f"{abs(digest(server)):x}.json")

    def end_missing(self, present: Container[str], now: float) -> list[PaneReport]:
        """Last reports for the previous daemon's instances that are gone. Each is returned once."""
        inherited, self._inherited = self._inherited, {}
        return [
            PaneReport(name, client, None, _UNSEEN_END, now, now, {}, Counter(), None, None, True)
            for name, client in inherited.items()
            if name not in present
        ]

    def note(self, stored: Sequence[PaneReport]) -> None:
        for report in stored:
            if report.is_last or report.condition.clean_exit:
                self._open.pop(report.instance, None)
            else:
                self._open[report.instance] = report.client
        if self._file and self._open != self._saved:
            with suppress(OSError):  # it is tried again with the next report
                replace_text(self._file, json.dumps(self._open))
                self._saved = dict(self._open)
