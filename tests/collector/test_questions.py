import pytest

from fleetward_collector.clients import profiles
from fleetward_collector.panes.new_output import OutputDiffer
from fleetward_collector.questions import question_in
from fleetward_terminal.capture import Capture
from fleetward_terminal.profile import profile_of_program
from fleetward_terminal.screen import read_screen
from tests.support import FIXTURES


@pytest.mark.parametrize(
    ("last_words", "question"),
    [
        ("Both work. Which one should I use?", "Which one should I use?"),
        ("**Which port?**\n\n1. 80\n2. 8080", "Which port?"),
        ("This drops the table. Shall I proceed?", "Shall I proceed?"),
        ("Can you give me the API key? I will wait.", "Can you give me the API key?"),
        ("I can't continue without a licence file.", "I can't continue without a licence file."),
        ("All tests pass. Anything else?", None),
        ("Done. Is there anything else I can help with?", None),
        ("Fixed. Would you like me to add tests?", None),
        ("Fixed. Should I also update the docs?", None),
        ("All done! What's next on the agenda?", None),
        ("Hello! How can I help you today?", None),
        ("Why did it fail? The lock was stale.\n\nI removed it, and the build passes.", None),
        ("The query is now:\n```sql\nwhere id = ?\n```", None),
        ("Done. If I need your input later I will ask.", None),
        (None, None),
    ],
)
def test_only_words_that_wait_for_a_person_are_a_question(last_words, question):
    assert question_in(last_words) == question


@pytest.mark.parametrize(
    ("screen", "question"),
    [
        ("claude/turn_ends_in_question", "Which one would you like me to use?"),
        ("codex/turn_ends_in_question", "Which one would you like me to use?"),
        ("gemini/turn_ends_in_question", "Which one would you like me to use?"),
        ("claude/finished_turn_after_3_tool_failures", None),
        ("gemini/finished_turn", None),
    ],
)
def test_a_question_is_read_off_a_screen(screen, question):
    profile = profile_of_program(screen.partition("/")[0], profiles())
    capture = Capture((FIXTURES / f"screens/{screen}.ansi").read_text())
    assert OutputDiffer(profile.transcript).question(read_screen(capture, profile)) == question
