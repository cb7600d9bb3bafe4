"""Runs the real supervisor loop for benchmarks, on a scratch store and with a manual clock."""

# ruff: noqa: E402

import gc
import logging
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fleetward.daemon.runtime_tuning import load_tuned_libraries

# As the daemon does, before anything uses the libraries.
load_tuned_libraries()
gc.set_threshold(100_000)

from fleetward_core.settings import Settings
from fleetward_models.forests.shipped import shipped_model
from fleetward_store.database import Database
from fleetward_store.writer import Writer
from fleetward_supervisor.actuators.base import NullActuator
from fleetward_supervisor.loop import Supervisor

START = 1_800_000_000.0


class BenchLoop:
    def __init__(self, database: Database, settings: Settings) -> None:
        self.database, self.settings, self.now = database, settings, START
        self.writer = Writer(database)
        self.supervisor = Supervisor(
            database,
            self.writer,
            settings,
            lambda: self.now,
            model=shipped_model,
            actuator=NullActuator(),
            notify=lambda notice: None,
            export=self.writer.write,
        )

    def tick(self) -> float:
        """Returns the CPU-seconds that it took, in all threads."""
        began = time.process_time()
        self.supervisor.tick()
        return time.process_time() - began


@contextmanager
def scratch_database() -> Iterator[tuple[Path, Database]]:
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder, Database(Path(folder) / "bench.duckdb") as opened:
        yield Path(folder), opened
