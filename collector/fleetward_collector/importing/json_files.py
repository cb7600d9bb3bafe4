"""Imports a JSON file, detecting the format of each document from its content."""

import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from fleetward_collector.clients import CLIENTS, READERS
from fleetward_collector.importing import atif, mini_swe_agent, openhands, swe_agent
from fleetward_collector.importing.documents import read_documents
from fleetward_collector.importing.log_format import LogFormat
from fleetward_collector.otlp.from_json import SIGNAL_KEYS, decode_json
from fleetward_collector.otlp.request import UndecodableError
from fleetward_collector.steps import MALFORMED_CALL, TRANSCRIPT_SCOPE, Step, StepKind, as_batch
from fleetward_collector.transcripts.reader import Row, TranscriptReader, objects
from fleetward_core.records import Batch, Record
from fleetward_core.text import inert

# Formats with a whole run in one document: a function that recognises it and one that reads it.
_RUNS: tuple[tuple[Callable[[Row], bool], Callable[[Row], Iterator[Step]]], ...] = (
    (atif.recognises, atif.read),
    (mini_swe_agent.recognises, mini_swe_agent.read),
    (swe_agent.recognises, swe_agent.read),
    (openhands.is_evaluation, openhands.read_evaluation),
)
# Formats with one run spread over many documents.
_STREAMS: tuple[type[TranscriptReader], ...] = (
    *READERS.values(),
    *(c.output_log_reader for c in CLIENTS if c.output_log_reader),
    openhands.OpenHandsReader,
)
_BATCH_BYTES = 4 * 2**20

log = logging.getLogger(__name__)


def read_json(file: Path, problems: list[str], log_formats: Sequence[LogFormat]) -> Iterator[Batch]:
    """Yields the file's records in batches. Documents of an unknown format are skipped."""
    content, held = _FileContent(file, log_formats), 0
    try:
        for line, value, size in read_documents(file, problems):
            if not isinstance(value, dict | list):
                problems.append(f"{file}:{line}: expected a JSON object")
            for row in objects(value if isinstance(value, list) else [value]):
                if fault := content.add(row):
                    problems.append(f"{file}:{line}: {fault}")
            held += size
            if held >= _BATCH_BYTES and content.recognised:
                yield content.take()
                held = 0
    except Exception:  # a file that cannot be read to its end still gives what it had
        if content.recognised:
            yield content.take(last=True)
        raise
    if content.recognised:
        yield content.take(last=True)


def first_record(file: Path, log_formats: Sequence[LogFormat]) -> Record | None:
    """Reads no further than needed. A run that is all in one document is not read at all."""
    content = _FileContent(file, log_formats)
    for _, value, _ in read_documents(file, []):
        for row in objects(value if isinstance(value, list) else [value]):
            if any(recognises(row) for recognises, _ in _RUNS):
                return None
            content.add(row)
            if records := content.take().records:
                return records[0]
    return next(iter(content.take(last=True).records), None)


class _FileContent:
    """Collects the records of one file as its rows are read."""

    def __init__(self, file: Path, log_formats: Sequence[LogFormat]) -> None:
        self.recognised = False
        self._file = file
        self._log_formats = log_formats
        self._batch = Batch()
        self._reader: TranscriptReader | None = None

    def add(self, row: Row) -> str | None:
        """Adds a row's records, and returns what was wrong with the row, if anything."""
        if not row.keys().isdisjoint(SIGNAL_KEYS.values()):
            self.recognised = True
            return self._add_otlp(row)
        for log_format in self._log_formats if self._reader is None else ():
            if log_format.recognises(row):
                self.recognised = True
                logs, fault = log_format.read(row, self._file)
                self._batch.logs += logs
                return fault
        if read := next((read for recognises, read in _RUNS if recognises(row)), None):
            self.recognised = True
            return self._add_run(list(read(row)))
        if self._reader is None:
            self._reader = next((one(self._file) for one in _STREAMS if one.recognises(row)), None)
        if self._reader:
            self.recognised = True
            return self._add_steps(list(self._reader.read(row)))
        return None

    def take(self, last: bool = False) -> Batch:
        if last and self._reader:
            self._add_steps(list(self._reader.flush(final=True)))
        taken, self._batch = self._batch, Batch()
        return taken

    def _add_otlp(self, row: Row) -> str | None:
        try:
            request = decode_json(row)
        except UndecodableError as error:
            return str(error)
        self._batch.extend(request.batch)
        return f"{request.rejected} left out: {request.rejection}" if request.rejected else None

    def _add_run(self, steps: list[Step]) -> str | None:
        """If a harness writes its calls in a way that we do not know, the run looks healthy."""
        if steps and not any(
            step.kind == StepKind.TOOL_CALL and step.tool != MALFORMED_CALL for step in steps
        ):
            log.warning(
                "fleetward: a run in %s has steps but no tool call that can be read",
                inert(str(self._file)),
            )
        return self._add_steps(steps)

    def _add_steps(self, steps: list[Step]) -> str | None:
        timed = [step for step in steps if step.at]
        self._batch.extend(as_batch(timed, TRANSCRIPT_SCOPE))
        return "it has no timestamp that can be read" if len(timed) < len(steps) else None
