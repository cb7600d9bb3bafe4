"""A bare `import` finds the clients' history, and ranks its runs by what they wasted."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from fleetward.cli.importing import import_
from fleetward.store_access import open_queries, read_view
from fleetward_collector.importing.history import history_files, history_on_disk
from fleetward_core.errors import FleetwardError
from fleetward_core.views.costs import CostsView
from fleetward_core.vocabulary import Verdict
from fleetward_store.database import Database
from fleetward_store.journal import Journal
from tests.support.claude_history import write_session

CALL_USD = 0.003  # 1,000 input tokens of claude-sonnet-4-6


def test_each_clients_history_is_found_where_it_keeps_it(monkeypatch, tmp_path):
    with pytest.raises(FleetwardError, match=r"no client has history in .*\.codex"):
        import_()
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / "moved"))
    kept = [
        Path.home() / ".claude/projects/p/a.jsonl",
        Path.home() / ".claude/projects/p/a/subagents/agent-1.jsonl",
        tmp_path / "moved/sessions/2026/01/02/rollout-1.jsonl",
        tmp_path / "moved/archived_sessions/rollout-2.jsonl",
        Path.home() / ".gemini/tmp/p/chats/session-1.json",
        Path.home() / ".qwen/projects/p/chats/a.jsonl",
        Path.home() / ".copilot/session-state/a/events.jsonl",
        Path.home() / ".pi/agent/sessions/p/a.jsonl",
    ]
    for file in (*kept, tmp_path / "moved/auth.json", Path.home() / ".gemini/tmp/p/logs.json"):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    assert sorted(history_files()) == sorted(kept)
    counts = {each.client: each.conversations for each in history_on_disk()}
    assert counts == {"claude": 1, "codex": 2, "gemini": 1, "qwen": 1, "copilot": 1, "pi": 1}


def test_a_bare_import_ranks_the_runs_and_gives_each_its_end(capsys):
    write_session("long", ["ls", *["make"] * 12])
    write_session("short", ["ls", *["make"] * 6])
    write_session("cut", ["ls"])
    write_session("fine", ["ls", "pwd"], ends=True).with_name("empty.jsonl").touch()
    import_()
    assert "2 of 4 runs went wrong" in capsys.readouterr().out

    view = read_view(CostsView, None)
    assert [(run.title, run.project) for run in view.wasteful] == [
        ("Mend long", "shop"),
        ("Mend short", "shop"),
    ]
    worst, other = view.wasteful
    assert worst.waste.tokens - other.waste.tokens == 6000
    assert worst.waste.time_s - other.waste.time_s == 60
    assert worst.waste.cost_usd == pytest.approx(worst.waste.tokens / 1000 * CALL_USD)
    assert worst.waste.cost_usd < worst.cost_usd == pytest.approx(13 * CALL_USD)
    assert 0 < worst.productive_s < worst.busy_s == pytest.approx(135, abs=5)
    for shares in (view.by_day, view.by_project, view.by_model):
        assert sum(share.cost_usd for share in shares) == pytest.approx(24 * CALL_USD)
    with open_queries(None) as queries:
        assert {row["task"]: row["state"] for row in queries.status(everything=True)} == {
            "Mend long": "error_loop",
            "Mend short": "error_loop",
            "Mend cut": "unknown",
            "Mend fine": "finished",
        }


def test_a_run_that_has_grown_keeps_its_incident_and_verdict(home, capsys, tmp_path):
    file = write_session("run", ["make"] * 6)
    older = shutil.copy(file, tmp_path)
    import_([file])
    assert "not checked for incidents" in capsys.readouterr().out
    assert read_view(CostsView, None).runs_unchecked == 1
    import_([file], detect=True)
    with Database(home.database) as database:
        [before] = Journal(database).incidents()
        Journal(database).save([replace(before, verdict=Verdict.WRONG)])

    import_([write_session("run", [*["make"] * 9, "ls", "pwd", "id"], ends=True)], detect=True)
    import_([Path(older)], detect=True)
    with Database(home.database) as database:
        [after] = Journal(database).incidents()
        lengths = database.read(
            "SELECT sum(epoch(ended_at) - epoch(started_at)) FROM states WHERE imported"
        )
    assert (before.outcome, after.id, after.verdict) == ("abandoned", before.id, "wrong")
    assert ("6 times" in before.evidence, "9 times" in after.evidence) == (True, True)
    assert after.held_at > before.held_at
    assert lengths[0][0].as_py() == pytest.approx(135, abs=5)
    view = read_view(CostsView, None)
    assert (view.runs, view.runs_wrong, view.runs_unchecked) == (1, 0, 0)
