"""Which last words say that a task is not done."""

import pytest

from fleetward_collector.unfinished import admission_in


@pytest.mark.parametrize(
    ("before", "admission"),
    [
        ("I ported the reader. ", "Two tests still fail."),
        ("The reader is ported.\n\n", "Next, I'll port the writer."),
        ("That compiles. ", "Now let me run the suite:"),
        ("", "I wasn't able to fix the race."),
        ("I tried three approaches. ", "The migration remains incomplete."),
        ("```\nFAILED\n```\n", "I'm giving up on this one."),
    ],
)
def test_the_sentence_that_admits_it_is_returned(before, admission):
    assert admission_in(before + admission) == admission


@pytest.mark.parametrize(
    "words",
    [
        None,
        "All done, and the tests pass.",
        "Two tests still fail, for reasons unrelated to this change.",
        "If the build still fails, clear the cache.",
        "Now I'll wait for the review.",
        "Next I will run the tests. They pass, so the port is complete.",
        "I could not run the linter here.",
        "The log said:\n```\ntests still fail\n```",
        "The tests still fail on main. I found why. I fixed it. I added a test. All pass now.",
    ],
)
def test_an_ordinary_answer_is_none(words):
    assert admission_in(words) is None
