import csv
from dataclasses import replace

import pytest

from fleetward_collector.clients import profiles
from fleetward_terminal.capture import Capture
from fleetward_terminal.screen import read_screen
from tests.support import FIXTURES

SCREENS = FIXTURES / "screens"
VIEWS = {
    row["name"]: row for row in csv.DictReader((SCREENS / "views.csv").read_text().splitlines())
}
IDLE = ("claude/hint_above_box", "codex/vim_normal_narrow", "gemini/vim_normal_idle")


def read(name, old="", new="", **changes):
    row, text = VIEWS[name], (SCREENS / f"{name}.ansi").read_text()
    assert old in text
    cursor = tuple(map(int, row["cursor"].split(",")))
    capture = Capture(text.replace(old, new), row["title"], cursor)
    [profile] = [each for each in profiles() if name.startswith(each.name)]
    return read_screen(replace(capture, **changes), profile)


@pytest.mark.parametrize("name", VIEWS)
def test_a_view_is_read_as_labelled(name):
    reading, row = read(name), VIEWS[name]
    assert reading.activity == row["activity"]
    assert reading.safe_to_type == (row["safe_to"] == "type")
    assert reading.safe_to_interrupt == (row["safe_to"] == "interrupt")
    assert reading.insert_mode == ("vim_insert" in name)


@pytest.mark.parametrize("name", IDLE)
def test_a_prompt_without_the_cursor_is_not_safe(name):
    assert not read(name, cursor=(0, 1)).safe_to_type


@pytest.mark.parametrize("client", ["claude", "codex", "gemini"])
def test_a_turn_without_the_cursor_is_working_and_gets_no_escape(client):
    reading = read(f"{client}/vim_insert_working", cursor=(0, 1))
    assert (reading.activity, reading.safe_to_interrupt) == ("working", False)


@pytest.mark.parametrize("name", [IDLE[0], IDLE[2]])
@pytest.mark.parametrize(("title", "is_safe"), [("◐ Busy", False), ("my-host", True), ("", True)])
def test_a_title_with_an_unknown_state_is_not_safe(name, title, is_safe):
    assert read(name, title=title).safe_to_type == is_safe


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("claude/tall_status_line", "⏸ manual mode on", "pick a file"),
        ("codex/vim_normal_narrow", " for agents", " to go back"),
        ("codex/vim_normal_narrow", "Ask Codex to do anything", "Ask a side question"),
        ("codex/built_no_hint", "Working", "Layout of the project"),
    ],
)
def test_an_unknown_footer_hint_or_status_is_not_safe(name, old, new):
    assert not read(name, old, new).safe_to_type


@pytest.mark.parametrize(
    ("shown", "is_safe"),
    [
        ("● May we read this transcript?\n  Press y or n", False),
        ("╭────╮\n│ Try the new model │\n╰────╯", False),
        ("  Something new", False),
        ("※ recap: the export job is done", True),
        ("  2 tasks (1 done, 1 open)\n  ✔ Export\n  ◻ Import", True),
    ],
)
def test_only_known_notices_may_follow_the_end_of_a_turn(shown, is_safe):
    rule = "─" * 60
    screen = f"❯ Go\n\n● Done.\n\n✻ Baked for 3s\n\n{shown}\n\n{rule}\n❯\n{rule}\n  ? for shortcuts"
    reading = read(IDLE[0], raw=screen, cursor=None)
    assert (reading.activity, reading.safe_to_type) == ("at_prompt", is_safe)


def test_a_survey_is_not_safe_when_turn_durations_are_hidden():
    assert not read("claude/built_survey", "✻ Cooked for 1m 1s · done 2:50 AM", "").safe_to_type


def test_the_tokens_of_background_agents_count_as_progress():
    counters = [
        read("claude/background_wait", "Investigate", f"Investigate ↓ {tokens} tokens").counter
        for tokens in ("1.6k", "1.7k")
    ]
    assert counters == ["1.6k", "1.7k"]


def test_a_parent_that_waits_for_background_agents_takes_a_message_unless_it_has_a_draft():
    waiting = read("claude/background_wait")
    assert waiting.takes_message and waiting.can_stop_subagents
    for unsafe in (
        read("claude/background_wait", cursor=(5, 34)),
        read("claude/background_wait", cursor=(0, 38)),
        read("claude/background_wait", "● main", "◯ main"),
    ):
        assert not (unsafe.takes_message or unsafe.can_stop_subagents)
