"""Stores the parts of an import as they are read, and finds the incidents in them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from fleetward.api.importer import Importer, import_documents, import_states
from fleetward.importing.imported import ImportedConversations
from fleetward.importing.reading import Part, Reading
from fleetward.integrations import LOG_FORMATS
from fleetward_collector.importing.files import FileOutcome, find_files
from fleetward_collector.importing.groups import FileGroup, file_groups
from fleetward_core.client import DaemonClient
from fleetward_core.events import digest
from fleetward_core.home import Home
from fleetward_core.settings import Settings
from fleetward_models.detectors import all_detectors
from fleetward_models.forests.model import Model
from fleetward_models.replay.history import HistoryBuilder
from fleetward_models.replay.states import replay_with_states
from fleetward_store.database import Database
from fleetward_store.journal import Journal
from fleetward_store.writer import Writer

# Bounds the memory. Runs are compared with their peers only within such a set.
EVENTS_DETECTED_TOGETHER = 100_000


@dataclass
class ImportResult:
    records: int = 0
    new_records: int = 0
    incidents: int = 0
    new_incidents: int = 0
    files: int = 0  # that were read and hold a run
    unchanged: int = 0  # conversations
    instances: set[str] = field(default_factory=set)
    outcomes: dict[Path, FileOutcome] = field(default_factory=dict)


class Import:
    """One run of `fleetward import`. With a model, it also detects."""

    def __init__(self, settings: Settings, config: Path | None, model: Model | None) -> None:
        self._settings, self._model, self._home = settings, model, Home.locate()
        detection = _detection(settings, model) if model else None
        self._imported = ImportedConversations(self._home, config, detection)
        self._history = HistoryBuilder()
        self._result = ImportResult()

    def run(self, paths: Sequence[Path], on_progress: Callable[[float], None]) -> ImportResult:
        files, result = find_files(paths), self._result
        groups = file_groups(files, LOG_FORMATS)
        unchanged = self._imported.unchanged(groups)
        skipped = {file: FileOutcome(has_run=True) for group in unchanged for file in group.files}
        if groups := [group for group in groups if group.files[0] not in skipped]:
            self._load(groups, on_progress)
        outcomes = result.outcomes
        # One with a fault is read again, or the fault would be reported only once.
        self._imported.add([g for g in groups if not any(outcomes[f].faults for f in g.files)])
        result.files = sum(outcome.has_run for outcome in outcomes.values())
        result.unchanged = len(unchanged)
        result.outcomes = {file: outcomes.get(file) or skipped[file] for file in files}
        return result

    def _load(self, groups: list[FileGroup], on_progress: Callable[[float], None]) -> None:
        count, begun = sum(len(group.files) for group in groups), set[Path]()
        with self._target() as target:
            types = target.types if isinstance(target, Importer) else None
            reading = Reading(self._settings.store, types, keeps_history=self._model is not None)
            with closing(reading.parts(groups)) as parts:
                for part in parts:
                    self._store(target, part)
                    begun |= part.files
                    on_progress(len(begun) / count)
                    if part.outcomes and self._history.count_events() >= EVENTS_DETECTED_TOGETHER:
                        self._detect(target)
            self._detect(target)

    def _store(self, target: DaemonClient | Importer, part: Part) -> None:
        result = self._result
        if isinstance(part.rows, list):
            result.new_records += import_documents(target, part.rows)
        elif isinstance(target, Importer):
            result.new_records += target.write(part.rows)
        result.records += part.records
        result.instances |= part.instances
        result.outcomes |= part.outcomes
        self._history.extend(part.history)

    def _detect(self, target: DaemonClient | Importer) -> None:
        if self._model:
            history, self._history = self._history.build(), HistoryBuilder()
            incidents, states = replay_with_states(history, self._settings, self._model)
            self._result.incidents += len(incidents)
            self._result.new_incidents += target.add_past(incidents)
            import_states(target, states)

    @contextmanager
    def _target(self) -> Iterator[DaemonClient | Importer]:
        if client := DaemonClient.find(self._home):
            yield client
            return
        self._home.create()
        with Database(self._home.database) as database:
            journal, writer = (
                Journal(database, self._settings.store),
                Writer(database, self._settings.store),
            )
            yield Importer(writer, journal.add_past, journal.add_past_states)


def _detection(settings: Settings, model: Model) -> int:
    """A digest of all that could change which incidents are found."""
    detectors = [detector.__name__ for detector in all_detectors()]
    return digest(model.name, detectors, settings.tick_s, settings.detect, settings.instances)
