"""Reads groups of files and prepares their rows for the store, in worker processes."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, field
from pathlib import Path

import orjson

from fleetward.api.importer import grouped
from fleetward.daemon.runtime_tuning import load_tuned_libraries
from fleetward.integrations import LOG_FORMATS
from fleetward.startup import tune_process
from fleetward_collector.importing.files import FileOutcome, FileReader
from fleetward_collector.importing.groups import FileGroup
from fleetward_core.errors import FleetwardError
from fleetward_core.records import Batch
from fleetward_core.settings.intake import StoreSettings
from fleetward_models.replay.history import HistoryBuilder
from fleetward_store.rows import Columns
from fleetward_store.writer import Prepared, prepared

_PART_BYTES = 4 * 2**20  # enough to be worth a commit
_RECORD_BYTES = 1000
_LARGEST_FOR_WORKER = 16 * _PART_BYTES  # a worker hands back all of its rows at once
_WORTH_A_WORKER = 3 * _PART_BYTES  # each takes a second to start
_MOST_WORKERS = 8  # more would wait for the one process that stores and detects


@dataclass
class Part:
    """The rows of one commit: Arrow tables, or JSON documents for a daemon to redact itself."""

    rows: Prepared | list[bytes]
    files: set[Path]
    records: int
    instances: set[str]
    history: HistoryBuilder
    outcomes: dict[Path, FileOutcome] = field(default_factory=dict)  # set in a task's last part


@dataclass(frozen=True)
class Reading:
    settings: StoreSettings
    types: Mapping[str, Columns] | None  # the store's columns, or None if a daemon has it
    keeps_history: bool

    def parts(self, groups: Sequence[FileGroup]) -> Generator[Part, None, None]:
        """A part with `outcomes` ends a task: every group that was begun before it is complete."""
        tasks = list(grouped(groups, lambda group: group.size, _PART_BYTES))
        size = sum(_size(task) for task in tasks if _size(task) <= _LARGEST_FOR_WORKER)
        workers = min(os.cpu_count() or 1, _MOST_WORKERS, size // _WORTH_A_WORKER, len(tasks))
        if workers > 1:
            yield from self._in_workers(tasks, workers)
        else:
            for task in tasks:
                yield from self._read(task)

    def _in_workers(self, tasks: list[list[FileGroup]], workers: int) -> Iterator[Part]:
        # Not forked, since polars and DuckDB have threads.
        pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start_worker)
        pending: deque[Future[list[Part]]] = deque()
        try:
            for task in tasks:
                is_large = _size(task) > _LARGEST_FOR_WORKER
                if not is_large:
                    pending.append(pool.submit(self._read_all, task))
                while len(pending) > (0 if is_large else 2 * workers):
                    yield from pending.popleft().result()
                if is_large:
                    yield from self._read(task)
            while pending:
                yield from pending.popleft().result()
        except BrokenProcessPool as error:
            raise FleetwardError(
                "a process that was reading the files died, perhaps for lack of memory"
            ) from error
        finally:
            pool.shutdown(cancel_futures=True)

    def _read_all(self, task: list[FileGroup]) -> list[Part]:
        return list(self._read(task))

    def _read(self, task: list[FileGroup]) -> Iterator[Part]:
        reader = FileReader(LOG_FORMATS)
        files = (file for group in task for file in group.files)
        batches = ((file, batch) for file in files for batch in reader.read(file))
        yield from map(self._part, grouped(batches, _weight, _PART_BYTES))
        yield Part([], set(), 0, set(), HistoryBuilder(), reader.outcomes)

    def _part(self, batches: list[tuple[Path, Batch]]) -> Part:
        merged, history = Batch(), HistoryBuilder()
        for file, batch in batches:
            merged.extend(batch)
            if self.keeps_history:
                history.add(file, batch)
        history.compact()  # a frame is much quicker to hand to another process
        return Part(
            prepared(merged, self.types, self.settings)
            if self.types
            else [orjson.dumps(batch) for _, batch in batches],
            {file for file, _ in batches},
            len(merged.records),
            {event.instance for event in merged.events},
            history,
        )


def _size(task: list[FileGroup]) -> int:
    return sum(group.size for group in task)


def _weight(read: tuple[Path, Batch]) -> int:
    """A file's size says too little if it is compressed, and a count if its records are long."""
    file, batch = read
    return max(file.stat().st_size if file.exists() else 0, len(batch.records) * _RECORD_BYTES)


def _start_worker() -> None:
    tune_process()
    load_tuned_libraries()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the command stops its workers
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """A killed command cannot stop its workers, which would wait for work for ever."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
