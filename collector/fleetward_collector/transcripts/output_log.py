"""The base class that reads what a headless client printed as JSON Lines."""

from abc import abstractmethod
from collections.abc import Iterator
from pathlib import Path

from fleetward_collector.importing.times import filled
from fleetward_collector.steps import Step
from fleetward_collector.transcripts.reader import Row, TranscriptReader, time_of


class OutputLogReader(TranscriptReader):
    """Holds the rows until the file ends, since few or none of them have a time."""

    def __init__(self, file: Path, conversation: str | None = None) -> None:
        super().__init__(file, conversation)
        self._rows: list[Row] = []

    @abstractmethod
    def steps_of(self, row: Row) -> Iterator[Step]: ...

    def end(self) -> Iterator[Step]:
        """The steps that were held for a next row."""
        return iter(())

    def read(self, row: Row) -> Iterator[Step]:
        self._rows.append(row)
        return iter(())

    def flush(self, final: bool) -> Iterator[Step]:
        if not final:
            return
        rows, self._rows = self._rows, []
        times = filled([time_of(row.get("timestamp")) for row in rows], rows[:3])
        for row, at in zip(rows, times, strict=True):
            self.at = at
            yield from self.steps_of(row)
        yield from self.end()
