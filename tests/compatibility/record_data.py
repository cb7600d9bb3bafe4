"""Makes a release's data.tar.xz, for tests/fixtures/release/. It uses that release's test support.

From the checkout of 7cfbf15, with a scratch HOME and TMUX_TMPDIR:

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

from fleetward_core.home import Home
from fleetward_core.settings import Settings
from fleetward_store.database import Database
from fleetward_store.retention import retain
from notebooks import sample_fleet
from tests.support import EXAMPLE_RUN, otlp
from tests.support.board_harness import BoardHarness
from tests.support.daemon import fleetward, fleetward_json
from tests.support.project import entry
from tests.support.scenario import START, in_pane
from tests.support.supervisor_harness import SupervisorHarness

ROOT = Path("/tmp/release")  # stored in the board's records, so it is the same for everyone
HOME = Home(ROOT / "home")
RAW_TABLES = ("spans", "logs", "metrics")
TABLES = (*RAW_TABLES, "events", "states", "incidents", "decisions", "changes", "steers")
QUESTIONS = [
    ["incidents"],
    ["explain", "1"],
    ["explain", "2"],
    ["models", "list"],
    ["stages", "--history"],
    ["replay", "export"],
    ["replay", "home/archive"],
    *(["query", f"SELECT * FROM {table} ORDER BY ALL"] for table in TABLES),
]
# Their values depend on the time or on the machine.
KEYS_ONLY = [["status", "--all"], ["kpis"], ["report", "--since", "all"], ["stages"]]


def succeed(*arguments):
    result = fleetward(*arguments)
    assert result.returncode == 0, result.stderr


def signals(name, at):
    """A run of one tool call, a log record and a metric point, as OTLP JSON Lines."""
    time = {"timeUnixNano": str(int(at * 1e9))}
    record = {"body": {"stringValue": "It has begun."}, **time}
    metric = {"name": "queue.length", "gauge": {"dataPoints": [{"asDouble": 3, **time}]}}
    requests = [
        otlp.traces(otlp.tool_span(at=at, conversation=name)),
        {"resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]},
        {"resourceMetrics": [{"scopeMetrics": [{"metrics": [metric]}]}]},
    ]
    file = ROOT / f"{name}.jsonl"
    file.write_text("".join(json.dumps(request) + "\n" for request in requests))
    return file


def record_store():
    succeed("import", "--detect", shutil.copy(EXAMPLE_RUN, ROOT), signals("old", START - 3e6))
    with Database(HOME.database) as database:
        agent = in_pane(client="claude", role="coder", project="shop").in_run("first").work()
        agent.in_run("first/helper", "first").work().call("cat gone", "No such file", ok=False)
        harness = SupervisorHarness(database, agent.end().in_run("first"))
        harness.loop_until_decided()
        harness.then(agent.work(30, after=5).end().wait(10))
        harness.supervisor.overrides.set_paused("paused-agent", True)
        harness.supervisor.overrides.save()
        harness.supervisor.save_states()
        board = BoardHarness(database, HOME, ROOT / "project")
        board.clock.now = harness.clock.now
        board.open(
            entry("task-1", "completed"),
            entry("task-2", "in_progress", assigned_agent="coder", progress="40%"),
            entry("task-3", "pending", after="task-1"),
        )
        board.agent("coder", "working")
        board.wait(60, 60).close()
        retain(database, Settings().store, START)
    succeed("import", signals("new", START - 2e6))  # so the store has raw records too


def record_model():
    runs, labels = sample_fleet.write(ROOT / "fleet")
    succeed("train", runs, "--labels", labels)
    succeed("models", "use", "model-1")
    shutil.copy(runs / "run-13.jsonl", ROOT / "slow-run.jsonl")
    shutil.rmtree(ROOT / "fleet")


def record_stages():
    for failing in ("middle", "last"):
        script = [sys.executable, Path(__file__).with_name("pipeline.py"), failing, "7cfbf15"]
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
        "keys": [[words, fleetward_json(*words)] for words in KEYS_ONLY],
        "scores": public.features("slow-run.jsonl")["score"].to_list(),
    }
    (ROOT / "expected.json").write_text(json.dumps(expected))
    with tarfile.open(archive, "w:xz") as tar:
        tar.add(ROOT, ".", filter=anonymous)
    shutil.rmtree(ROOT)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
