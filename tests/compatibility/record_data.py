"""Makes tests/fixtures/release/data.tar.xz. It runs on the release only, and uses its test support.

From that release's checkout, with a scratch HOME and TMUX_TMPDIR:

    PYTHONPATH=. .venv/bin/python THIS_FILE data.tar.xz

The archive holds a home folder, an export, a project, and in `expected.json` what the release
itself read from them.
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from tests.support.rehearsal import Rehearsal
from tests.support.story import START, in_pane
from tests.support.workshop import Workshop

from fleetward_core.home import Home
from fleetward_core.settings import Settings
from fleetward_store.database import Database
from fleetward_store.retention import retain
from notebooks import sample_fleet
from tests.support import EXAMPLE_RUN, FIXTURES
from tests.support.daemon import fleetward, fleetward_json
from tests.support.project import entry

ROOT = Path("/tmp/release")  # stored in the board's records, so it is the same for everyone
HOME = Home(ROOT / "home")
TABLES = ("spans", "logs", "events", "states", "incidents", "decisions", "changes", "steers")
QUESTIONS = [
    ["incidents"],
    ["explain", "1"],
    ["models", "list"],
    ["stages", "--history"],
    ["replay", "export"],
    ["replay", "home/archive"],
    *(["query", f"SELECT * FROM {table} ORDER BY ALL"] for table in TABLES),
]


def succeed(*arguments):
    result = fleetward(*arguments)
    assert result.returncode == 0, result.stderr


def record_store():
    succeed("import", EXAMPLE_RUN, FIXTURES / "transcripts")
    with Database(HOME.database) as database:
        rehearsal = Rehearsal(database, in_pane().work())
        rehearsal.loop_until_decided()
        rehearsal.then(rehearsal.story.work(30, after=5).end().wait(10))
        rehearsal.supervisor.steering.set_paused("paused-agent", True)
        workshop = Workshop(database, HOME, ROOT / "project")
        workshop.clock.now = rehearsal.clock.now
        workshop.open(
            entry("task-1", "completed"),
            entry("task-2", "in_progress", assigned_agent="coder", progress="40%"),
            entry("task-3", "pending", after="task-1"),
        )
        workshop.agent("coder", "working")
        workshop.wait(60, 60).close()
        retain(database, Settings().store, START)


def record_model():
    runs, labels = sample_fleet.write(ROOT / "fleet")
    succeed("train", runs, "--labels", labels)
    succeed("models", "use", "model-1")
    shutil.copy(runs / "run-13.jsonl", ROOT / "slow-run.jsonl")
    shutil.rmtree(ROOT / "fleet")


def record_stages():
    for failing in ("middle", "last"):
        script = [sys.executable, Path(__file__).with_name("pipeline.py"), failing]
        assert "failing as asked" in subprocess.run(script, capture_output=True, text=True).stderr


def anonymous(member):
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return None if Path(member.name).name in ("token", "locks") else member


def main(archive):
    import fleetward as public

    (ROOT / "project").mkdir(parents=True)
    os.environ["FLEETWARD_HOME"] = str(HOME.path)
    os.chdir(ROOT)
    record_store()
    record_model()
    record_stages()
    succeed("export", "export")
    expected = {
        "answers": [[words, fleetward_json(*words)] for words in QUESTIONS],
        "scores": public.features("slow-run.jsonl")["score"].to_list(),
    }
    (ROOT / "expected.json").write_text(json.dumps(expected))
    with tarfile.open(archive, "w:xz") as tar:
        tar.add(ROOT, ".", filter=anonymous)
    shutil.rmtree(ROOT)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
