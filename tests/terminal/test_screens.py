import csv

import pytest

from fleetward_terminal.capture import Capture
from fleetward_terminal.screen import read_saved_screen
from tests.support import FIXTURES

SCREENS = FIXTURES / "screens"
INDEX = list(csv.DictReader((SCREENS / "index.csv").read_text().splitlines()))
ACTIVITY_OF_LABEL = {
    **dict.fromkeys(("idle", "idle_question", "idle_interrupted"), "at_prompt"),
    **dict.fromkeys(("idle_background_tool", "api_error_idle"), "at_prompt"),
    **dict.fromkeys(("permission", "question_dialog", "dialog", "startup_dialog"), "dialog"),
    **dict.fromkeys(("waiting_model", "running_tool"), "working"),
    "api_retrying": "retrying",
    "idle_typing": "drafting",
    "exited": "exited",
}
COMMANDS = {"claude": "claude", "codex": "codex", "gemini": "node"}
each_client = pytest.mark.parametrize("client", COMMANDS)


def saved(name):
    return (SCREENS / f"{name}.ansi").read_text()


def read(client, text):
    return read_saved_screen(Capture(text), COMMANDS[client])


@pytest.mark.parametrize("with_extras", [True, False], ids=["title and cursor", "text alone"])
@pytest.mark.parametrize("row", INDEX, ids=lambda row: row["file"])
def test_a_real_screen_is_read_as_labelled(row, with_extras):
    extras = (row["title"], tuple(map(int, row["cursor"].split(",")))) if with_extras else ()
    capture = Capture((SCREENS / row["file"]).read_text(), *extras)
    reading, activity = read_saved_screen(capture, row["command"]), ACTIVITY_OF_LABEL[row["label"]]
    assert reading.activity == activity
    assert reading.safe_to_type == (activity == "at_prompt")
    assert reading.safe_to_interrupt == (activity in ("working", "retrying"))
    assert reading.agent == (None if activity == "exited" else row["file"].split("/")[0])


@each_client
def test_prose_that_quotes_a_dialog_or_a_spinner_changes_nothing(client):
    prose = (
        "  Do you want to proceed? Allow execution of [Shell]?\n"
        "  ❯ 1. Yes\n  › 1. Yes, proceed\n  Esc to cancel\n"
        "  Working (7s • esc to interrupt), API Error: 429 rate limit, blocked\n"
    )
    lines = saved(f"{client}/idle_fresh").split("\n")
    reading = read(client, "\n".join([*lines[:3], prose, *lines[3:]]))
    assert (reading.activity, reading.detail) == ("at_prompt", None)


@each_client
def test_a_shell_prompt_under_an_old_screen_is_not_a_live_prompt(client):
    below = "".join(f"demo@host:~$ ls {number}\nREADME.md\n" for number in range(6))
    assert not read(client, saved(f"{client}/idle_fresh").rstrip() + "\n" + below).safe_to_type


@each_client
def test_a_screen_cut_off_in_mid_draw_is_never_safe_to_type_into(client):
    for name in ("waiting_model_68s", "permission_shell_frame1"):
        lines = saved(f"{client}/{name}").rstrip().split("\n")
        for length in range(len(lines)):
            assert not read(client, "\n".join(lines[:length])).safe_to_type, (name, length)


@each_client
def test_a_screen_that_fits_no_profile_is_unknown(client):
    reading = read(client, "Welcome to version 9\n\n>>> \n")
    assert (reading.activity, reading.safe_to_type, reading.safe_to_interrupt) == (
        "unknown",
        False,
        False,
    )


def test_another_program_showing_an_agents_screen_is_not_an_agent():
    assert read_saved_screen(Capture(saved("claude/idle_fresh")), "less").activity == "unknown"


@pytest.mark.parametrize(("style", "activity"), [("2", "at_prompt"), ("0", "drafting")])
def test_a_dim_suggestion_is_not_a_draft(style, activity):
    rule = "─" * 60
    screen = f"{rule}\n❯ \x1b[{style}mrun the tests\x1b[0m\n{rule}\n  ? for shortcuts\n"
    assert read("claude", screen).activity == activity


def test_a_draft_during_a_turn_makes_escape_unsafe():
    rule = "─" * 60
    reading = read("claude", f"✻ Pondering…\n{rule}\n❯ and then\n{rule}\n  esc to interrupt\n")
    assert (reading.activity, reading.safe_to_interrupt) == ("working", False)


@pytest.mark.parametrize(
    ("name", "status"),
    [
        ("claude/api_500_gave_up", 500),
        ("codex/api_429_gave_up", 429),
        ("gemini/api_401_gave_up", 401),
    ],
)
def test_the_error_that_ended_a_turn_is_read(name, status):
    assert read(name.split("/")[0], saved(name)).provider_status == status
