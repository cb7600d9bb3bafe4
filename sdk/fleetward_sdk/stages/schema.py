"""Creates and opens the SQLite file that holds every pipeline's history.

It is separate from the DuckDB store, since many processes write to it, with or without a daemon.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

from filelock import FileLock

from fleetward_core.errors import FleetwardError
from fleetward_core.home import Home

_VERSION = 1
_BUSY_S = 30
_TABLES = f"""
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE transitions (
    id INTEGER PRIMARY KEY, pipeline TEXT, run_id TEXT, stage TEXT, state TEXT, at REAL,
    retries INTEGER, duration_s REAL, result TEXT
);
CREATE INDEX transitions_of_pipeline ON transitions (pipeline);
CREATE INDEX transitions_by_age ON transitions (at);
CREATE TABLE running (
    id INTEGER PRIMARY KEY, pipeline TEXT, run_id TEXT, stage TEXT, at REAL, retries INTEGER,
    pid INTEGER, pid_born_at REAL
);
CREATE TABLE results (
    pipeline TEXT, run_id TEXT, stage TEXT, call TEXT, at REAL, pickle BLOB,
    PRIMARY KEY (pipeline, run_id, stage, call)
);
CREATE INDEX results_by_age ON results (at);
CREATE TABLE stages (
    pipeline TEXT, stage TEXT, attempts INTEGER DEFAULT 0, successes INTEGER DEFAULT 0,
    failures INTEGER DEFAULT 0, timeouts INTEGER DEFAULT 0, retries INTEGER DEFAULT 0,
    failures_in_a_row INTEGER DEFAULT 0, success_s REAL DEFAULT 0, open_until REAL,
    last_state TEXT, last_error TEXT, at REAL,
    PRIMARY KEY (pipeline, stage)
);
PRAGMA user_version = {_VERSION};
COMMIT;
"""


def history_file(home: Home) -> Path:
    return home.path / "stages.sqlite"


def connect(home: Home) -> sqlite3.Connection:
    """Opens the history file, creating it if needed."""
    file = history_file(home)
    # SQLite's busy timeout does not cover a change of journal mode, so take a lock.
    lock = FileLock(home.folder("locks") / "stages.lock", timeout=_BUSY_S)
    with lock, closing(sqlite3.connect(file, timeout=_BUSY_S)) as first:
        [version] = first.execute("PRAGMA user_version").fetchone()
        if version == 0:
            first.executescript(_TABLES)
    if version > _VERSION:
        raise FleetwardError(f"{file} was written by a newer fleetward; upgrade this one")
    connection = sqlite3.connect(
        file, timeout=_BUSY_S, isolation_level=None, check_same_thread=False
    )
    connection.execute("PRAGMA synchronous = NORMAL")  # loses nothing when a process dies
    connection.row_factory = sqlite3.Row
    return connection
