"""OpenCode's database, its box with no prompt, and the keys that it needs."""

import json
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest

from fleetward_collector.clients import profile_named
from fleetward_collector.clients.opencode.database import sessions_in
from fleetward_collector.clients.opencode.transcript import OpenCodeTranscript
from fleetward_collector.importing.files import read_batches
from fleetward_collector.importing.groups import file_groups
from fleetward_collector.importing.history import history_files, history_on_disk
from fleetward_collector.transcripts.tail import TranscriptTail
from fleetward_terminal import keyboard
from fleetward_terminal.capture import Capture
from fleetward_terminal.screen import read_screen
from tests.collector.clients.recordings import rows_in
from tests.support import FIXTURES

[EXPORT] = rows_in(FIXTURES / "transcripts/opencode.jsonl.gz")
SESSION = EXPORT["info"]["id"]
SCHEMA = f"""
    CREATE TABLE IF NOT EXISTS session AS SELECT '{SESSION}' AS id, NULL AS parent_id,
        '/shop' AS directory, 1000 AS time_created, 2000 AS time_updated;
    CREATE TABLE IF NOT EXISTS message (id PRIMARY KEY, session_id, time_created, data);
    CREATE TABLE IF NOT EXISTS part (id PRIMARY KEY, message_id, data)"""


def write(database, *messages):
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.executescript(SCHEMA)
        for message in messages:
            info, name = message["info"], message["info"]["id"]
            row = (name, SESSION, info["time"]["created"], json.dumps(info))
            connection.execute("REPLACE INTO message VALUES (?, ?, ?, ?)", row)
            parts = [(f"{name}{n}", name, json.dumps(p)) for n, p in enumerate(message["parts"])]
            connection.executemany("REPLACE INTO part VALUES (?, ?, ?)", parts)


def test_a_message_that_is_rewritten_gives_each_step_once(tmp_path):
    database = tmp_path / "opencode.db"
    prompt, answer, *rest = EXPORT["messages"]
    [call] = [one for one in answer["parts"] if one["type"] == "tool"]
    running = {"status": "running", "time": {"start": call["state"]["time"]["start"]}}
    begun = answer["info"] | {"time": {"created": answer["info"]["time"]["created"]}}
    write(database, prompt, {"info": begun, "parts": [call | {"state": running}]})
    assert sessions_in(database, "/shop") == {database / SESSION: 2}

    tail = TranscriptTail(database / SESSION, OpenCodeTranscript)
    assert [step.kind for step in tail.steps(0)] == ["prompt", "tool_started"]
    write(database, answer)
    assert [step.kind for step in tail.steps(0)] == ["tool_call", "model_call"]
    write(database, *rest)
    assert [step.ok for step in tail.steps(0) if step.kind == "tool_call"] == 3 * [False]
    assert tail.steps(0) == []


def test_a_bare_import_reads_the_database(home):
    database = home.path.parent / ".local/share/opencode/opencode.db"
    database.parent.mkdir(parents=True)
    write(database, *EXPORT["messages"])
    assert [(one.client, one.conversations) for one in history_on_disk()] == [("opencode", 1)]
    problems = []
    [(_, batch)] = read_batches(history_files(), problems)
    calls = [(one.instance, one.project, one.ok) for one in batch.events if one.kind == "tool_call"]
    assert (calls, problems) == ([(SESSION, "shop", ok) for ok in (True, False, False, False)], [])


def test_a_database_has_changed_when_only_its_log_has(tmp_path):
    write(database := tmp_path / "opencode.db")
    with closing(sqlite3.connect(database)) as running:
        running.execute("PRAGMA journal_mode = WAL").fetchall()
        running.execute("SELECT * FROM session").fetchall()
        [before], written_at = file_groups([database], []), database.stat().st_mtime_ns
        write(database, *EXPORT["messages"])
        assert database.stat().st_mtime_ns == written_at
        assert file_groups([database], [])[0].version != before.version


def test_a_damaged_database_is_reported(tmp_path):
    (tmp_path / "opencode.db").write_text("no database" * 20)
    tail = TranscriptTail(tmp_path / "opencode.db" / SESSION, OpenCodeTranscript)
    assert tail.steps(0) == [] and "not a database" in tail.problem


def screen(name):
    return Capture((FIXTURES / f"screens/opencode/{name}.ansi").read_text())


def test_a_side_bar_is_no_draft_and_a_cursor_elsewhere_is_not_safe():
    lines, profile = screen("idle_after").lines, profile_named("opencode")
    text = "\n".join(f"{line:<124}Context" for line in lines[-9:-1])
    assert read_screen(Capture(text), profile).safe_to_type
    assert not read_screen(Capture(text, cursor=(34, 0)), profile).safe_to_type


def test_a_dialog_is_reported_with_its_command_and_choices():
    detail = read_screen(screen("permission"), profile_named("opencode")).detail
    assert detail.endswith("$ touch marker.txt · Choices: Allow once; Allow always; Reject")


class Pane:
    """Shows the next recorded screen after each key."""

    def __init__(self, *screens):
        self.screens, self.keys, self.pastes = list(screens), [], []
        self.pane = SimpleNamespace(id="%1", server=1, pid=1, input_off=False, in_copy_mode=False)
        self.agent = SimpleNamespace(profile=profile_named("opencode"), has_keyboard=bool)

    def look(self, _):
        return self.pane, screen(self.screens[len(self.keys)])

    def press(self, _, key):
        self.keys.append(key)

    def paste(self, _, text):
        self.pastes.append(text)


@pytest.mark.parametrize(
    ("screens", "presses", "is_stopped"),
    [
        (("after_one_escape", "idle_interrupted"), 2, True),
        (("idle_after",), 1, True),
        (("permission",), 1, False),
    ],
)
def test_escape_is_pressed_again_only_when_it_asks(monkeypatch, screens, presses, is_stopped):
    monkeypatch.setattr(keyboard, "_PAUSE_S", 0)
    pane = Pane("waiting_model", *screens)
    keys = keyboard.PaneInput(pane, pane, patience_s=0.05)
    if is_stopped:
        assert keys.interrupt(None) == "interrupted"
    else:
        with pytest.raises(keyboard.UnsafeError, match="a dialog is open"):
            keys.interrupt(None)
    assert pane.keys == presses * ["Escape"]


def test_a_long_message_is_pasted_in_parts_that_it_would_not_collapse_or_trim():
    pane, message = Pane("idle_after"), " ".join(60 * ["go on"])
    with pytest.raises(keyboard.UnsafeError, match="left unsent"):  # this screen never shows it
        keyboard.PaneInput(pane, pane, patience_s=0).tell(message)
    assert "".join(map(str.strip, pane.pastes)) == message
    assert max(map(len, pane.pastes)) <= 150 and not pane.keys
