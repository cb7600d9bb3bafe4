import textwrap

import pytest

from fleetward_collector.clients import profiles
from fleetward_collector.panes.dialect import PREFIX, PaneDialect
from fleetward_core.events import Origin
from fleetward_core.records import Span
from fleetward_terminal.capture import Capture
from fleetward_terminal.screen import read_saved_screen
from tests.support import FIXTURES

RISKY = "rm -rf build/ && git push --force origin main"
ENDING = "Do you want to proceed? · Choices: 1. Yes; 2. No"


def detail(name):
    text = (FIXTURES / f"screens/{name}.ansi").read_text()
    return read_saved_screen(Capture(text), name.split("/")[0], profiles()).detail


def asking_for(command, width=80):
    rows = [f" {row}" for row in textwrap.wrap(command, width - 2, break_on_hyphens=False)]
    lines = ["─" * width, " Bash command", "╌" * width, *rows, "╌" * width]
    lines += [" Do you want to proceed?", " ❯ 1. Yes", "   2. No", "", " esc to cancel"]
    return read_saved_screen(Capture("\n".join(lines)), "claude", profiles()).detail


@pytest.mark.parametrize(
    ("name", "subject", "last_choice"),
    [
        ("claude/risky_command", RISKY, "4. No"),
        ("codex/risky_command", RISKY, "3. No, and tell Codex what to do differently (esc)"),
        ("gemini/risky_command", RISKY, "3. No, suggest changes (esc)"),
        ("claude/plan", "1. Port the parser · 2. Port the writer", "3. Tell Claude what to change"),
        ("claude/question_choice_dialog", "Which database", "3. Type something else"),
        ("claude/startup_trust_dialog", "/tmp/demo/project", "Yes, I trust this folder"),
        ("gemini/loop_detected_dialog", "A potential loop", "for this session"),
    ],
)
def test_a_dialog_says_what_it_would_approve_and_its_choices(name, subject, last_choice):
    text, choices = detail(name).split(" · Choices: ")
    assert subject in text
    assert choices.endswith(last_choice)


@pytest.mark.parametrize(
    ("name", "other"),
    [
        ("claude/risky_command", "claude/risky_command_moved"),
        ("claude/plan", "claude/plan_moved"),
        ("claude/permission_shell_frame1", "claude/dialog_typed_0_paste_noenter"),
        ("codex/risky_command", "codex/risky_command_moved"),
        ("codex/risky_command", "codex/risky_command_narrow"),
        ("gemini/risky_command", "gemini/risky_command_moved"),
    ],
)
def test_a_dialog_reads_the_same_when_its_selection_or_width_changes(name, other):
    assert detail(name) == detail(other) is not None


def test_a_list_to_browse_has_no_description():
    assert detail("claude/history_search") is None


def test_a_secret_is_redacted_however_it_is_wrapped():
    for width in range(40, 140):
        told = asking_for(f"deploy --now --region west --password {'hunter2' * 12} --force", width)
        assert "hunter" not in told, width
        assert told.startswith("Bash command · deploy --now --region west --password")
        assert told.endswith(f"--force · {ENDING}"), width


def test_a_description_is_inert():
    assert asking_for("echo \u202eabc\x07 def") == f"Bash command · echo abc def · {ENDING}"


def test_a_long_command_keeps_its_ends_and_the_choices_as_far_as_the_event():
    told = asking_for(f"make {'target ' * 200}&& {RISKY}")
    assert told.startswith("Bash command · make target")
    assert "characters left out" in told
    assert told.endswith(f"{RISKY} · {ENDING}")
    attributes = {
        "fleetward.instance": "api",
        f"{PREFIX}activity": "dialog",
        f"{PREFIX}detail": told,
    }
    ids = {"id": 1, "trace_id": "a", "span_id": "b", "parent_span_id": None}
    source = {"service": None, "scope": "", "name": "", "kind": 0, "resource": {}}
    rest = {"status_code": 0, "status_message": "", "events": [], "links": []}
    span = Span(occurred_at=1, started_at=0, attributes=attributes, **ids, **source, **rest)
    [event] = PaneDialect().events(span, Origin.PANE)
    assert event.detail == told
