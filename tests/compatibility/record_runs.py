"""Makes tests/fixtures/release/b151e82/runs.tar.xz. It runs in the checkout of that release only.

The pane `api` holds a conversation with a sub-agent in the project `shop`, then one in `blog`.
"""

import sys
import tarfile
import tempfile
from pathlib import Path

from fleetward_core.events import Event, EventKind, Origin, Phase
from fleetward_core.incidents import Incident
from fleetward_core.records import Batch, Log
from fleetward_core.settings import Settings
from fleetward_store.database import Database
from fleetward_store.export import export_store
from fleetward_store.journal import Journal
from fleetward_store.retention import retain
from fleetward_store.writer import store_batch

START = 1_790_000_000


def event(second, kind, origin=Origin.BOUND, **fields):
    times = {"occurred_at": START + second, "received_at": START + second}
    return Event(id=second, instance="api", kind=kind, origin=origin, **times, **fields)


def conversation(second, name, folder, usd):
    model = {"conversation": name, "phase": Phase.MODEL}
    return [
        event(second, EventKind.ACTIVITY, Origin.PANE, name="working", project=folder),
        event(second + 1, EventKind.PROMPT, detail=f"Fix the {folder}", **model),
        event(second + 2, EventKind.MODEL_CALL, conversation=name, phase=Phase.TOOL, cost_usd=usd),
        event(second + 3, EventKind.TOOL_CALL, name="Bash", ok=True, **model),
    ]


def anonymous(member):
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return member


def main(archive, root):
    helper = {"conversation": "first", "subagent": "a1", "phase": Phase.TOOL}
    events = [
        *conversation(0, "first", "shop", 1),
        event(10, EventKind.MODEL_CALL, cost_usd=2, **helper),
        event(11, EventKind.TOOL_CALL, name="Grep", ok=False, **helper),
        *conversation(100, "second", "blog", 4),
    ]
    times = dict.fromkeys(("onset_at", "detected_at", "held_at", "closed_at"), START + 20)
    found = {"kind": "loop", "detectors": ["loop"], "evidence": "", "confidence": 1}
    empty = dict.fromkeys(("service", "trace_id", "span_id", "body")) | {
        "attributes": {},
        "resource": {},
    }
    log = Log(id=1, occurred_at=START, received_at=START, scope="", name="old", severity=0, **empty)
    (root / "home").mkdir()
    with Database(root / "home" / "fleetward.duckdb") as database:
        store_batch(database, Batch(events=events, logs=[log]))
        Journal(database).save(
            [Incident(id=1, instance="api", outcome="finished", **times, **found)]
        )
        retain(database, Settings().store, START + 30 * 86_400)
        export_store(database, root / "export")
    with tarfile.open(archive, "w:xz") as tar:
        tar.add(root, ".", filter=anonymous)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]).absolute(), Path(folder))
