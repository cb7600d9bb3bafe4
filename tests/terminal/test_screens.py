import pytest

from fleetward_collector.clients import profiles
from fleetward_terminal.capture import Capture
from fleetward_terminal.screen import read_saved_screen
from tests.support import FIXTURES

SCREENS = FIXTURES / "screens"
COMMANDS = {"claude": "claude", "codex": "codex", "gemini": "node"}


def saved(name):
    return (SCREENS / f"{name}.ansi").read_text()


def read(client, text):
    return read_saved_screen(Capture(text), COMMANDS[client], profiles())


def test_another_program_showing_an_agents_screen_is_not_an_agent():
    assert (
        read_saved_screen(Capture(saved("claude/idle_fresh")), "less", profiles()).activity
        == "unknown"
    )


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


@pytest.mark.parametrize(
    ("client", "afterwards"), [("claude", 400), ("codex", None), ("gemini", None)]
)
def test_a_full_context_is_read_until_it_has_been_compacted(client, afterwards):
    assert read(client, saved(f"{client}/context_full")).provider_status == 413
    assert read(client, saved(f"{client}/after_compact_command")).provider_status == afterwards


@pytest.mark.parametrize(
    ("shown", "error", "status"),
    [
        ("∷ Context limit reached", "Context limit reached", 413),
        ("∷ API Error: your input\n  exceeds the context window", "API Error: your input", 413),
        ("∷ Something new went wrong", "Something new went wrong", None),
        ("∷ Interrupted · What should Claude do instead?", None, None),
        ("● Done.\n\n✻ Worked for 2s\n\n∷ A new version is out", None, None),
        ("● Bash(cat log)\n  ⎿  Prompt is too long\n\n● The log has one error.", None, None),
    ],
)
def test_a_notice_is_an_error_only_if_it_ended_the_turn(shown, error, status):
    rule = "─" * 60
    reading = read("claude", f"❯ Go\n\n{shown}\n\n{rule}\n❯ \n{rule}\n  ? for shortcuts\n")
    assert (reading.activity, reading.detail, reading.provider_status) == (
        "at_prompt",
        error,
        status,
    )
