"""Reads OpenCode's SQLite file, which holds every session. `DATABASE/SESSION` names one."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from fleetward_collector.transcripts.reader import Row
from fleetward_core.content.json_values import json_object

_LOCKED_S = 0.2


def sessions_in(database: Path, folder: str | None = None) -> dict[Path, float]:
    """All sessions or a folder's, apart from sub-agents', with the time each was last written."""
    query = """SELECT id, time_updated FROM session
        WHERE directory = coalesce(?, directory) AND parent_id IS NULL"""
    return {database / name: at / 1000 for name, at in _select(database, query, folder)}


def children_of(session: Path) -> list[Path]:
    rows = _select(session.parent, "SELECT id FROM session WHERE parent_id = ?", session.name)
    return [session.parent / name for (name,) in rows]


def export(session: Path, since_ms: int) -> Row:
    """A session's messages from that time on, in the form that `opencode export` prints."""
    database, info = session.parent, {}
    query = "SELECT id, parent_id, directory, time_created FROM session WHERE id = ?"
    for name, parent, folder, at in _select(database, query, session.name):
        info = {"id": name, "parentID": parent, "directory": folder, "time": {"created": at}}
    query = """
        SELECT m.id, m.data, p.data FROM message m LEFT JOIN part p ON p.message_id = m.id
        WHERE m.session_id = ? AND m.time_created >= ? ORDER BY m.time_created, m.id, p.id"""
    messages: dict[str, Row] = {}
    for name, message, piece in _select(database, query, session.name, since_ms):
        if name not in messages:
            messages[name] = {"info": json_object(message) | {"id": name}, "parts": []}
        messages[name]["parts"] += [json_object(piece)] if piece else []
    return {"info": info, "messages": list(messages.values())}


def _select(database: Path, query: str, *values: object) -> list[Any]:
    """Raises OSError, as the reading of any other transcript does."""
    if not database.exists():
        return []
    try:
        address = f"{database.absolute().as_uri()}?mode=ro"
        with closing(sqlite3.connect(address, uri=True, timeout=_LOCKED_S)) as connection:
            return connection.execute(query, values).fetchall()
    except sqlite3.Error as error:
        raise OSError(0, str(error)) from error
