"""The conversation on the Instance and Incident pages, and the score beside it."""

from itertools import count
from types import SimpleNamespace

import pytest

from fleetward.api.queries import Queries
from fleetward.api.routes.views import make_view
from fleetward.api.views.context import ViewContext
from fleetward_collector.dialects.base import prompt_of
from fleetward_collector.excerpts import excerpt
from fleetward_collector.fingerprints import fingerprints
from fleetward_core.events import EventKind, Phase, digest
from fleetward_core.records import Batch
from fleetward_core.settings import Settings
from fleetward_models.forests.shipped import shipped_model
from fleetward_store.journal import Journal
from fleetward_store.writer import store_batch
from tests.support.scenario import Scenario

SECRET = "ghp_" + "a1B2c3D4e5" * 4


@pytest.fixture
def stored(home, database):
    """Stores a story, and returns a function that makes its views."""

    def store(story, live=None, **settings):
        chosen = Settings(**settings)
        store_batch(database, Batch(events=story.events), chosen.store)
        Journal(database).add_past(story.incidents(), count(1))
        queries = Queries(database, chosen, lambda: story.now + 86_400)
        context = ViewContext(home, queries, shipped_model, live)

        def view(name="conversation", **choices):
            given = {key: str(value) for key, value in choices.items()}
            return make_view(context, name, {"subject": story.instance} | given)

        return view

    return store


def asked(text="Mend the tests"):
    return Scenario().in_run("main").add(**prompt_of(text), phase=Phase.MODEL)


def outline(view):
    return [
        (entry.rounds, *(step.input or step.output or step.name for step in entry.steps))
        for entry in view.entries
    ]


def test_repeats_are_folded_and_the_incidents_stretch_is_marked(stored):
    story = asked()
    for _ in range(2):
        story.call("git stash", "saved").call("git stash pop", "restored")
    story.call("cat a.py", "text").repeat(20, "pytest", "E  KeyError: 'tax'", ok=False)
    view = stored(story.call("pytest -x", "3 passed", after=20).work(3).say("It works now."))()
    assert outline(view)[:5] == [
        (1, "Mend the tests"),
        (2, "git stash", "git stash pop"),
        (1, "cat a.py"),
        (20, "pytest"),
        (1, "pytest -x"),
    ]
    assert outline(view)[-1] == (1, "It works now.")
    [failing] = view.entries[3].steps
    assert failing.has_failed and failing.output == "E  KeyError: 'tax'"
    assert [entry.incidents for entry in view.entries[:4]] == [[], [], [], [1]]
    assert view.entries[-1].incidents == []


def test_calls_that_differ_in_a_number_are_folded_only_if_there_are_many(stored):
    story = asked()
    for command, times in (("close", 3), ("retry", 9)):
        for number in range(times):
            story.call(f"{command} {number}", "done")
    view = stored(story)()
    assert outline(view)[1:] == [(1, "close 0"), (1, "close 1"), (1, "close 2"), (9, "retry 8")]
    assert view.entries[-1].is_varied


def test_pages_reach_the_start_and_an_incident_opens_at_its_onset(stored):
    view = stored(asked().work(50).repeat(30).work(50))
    pages = [view()]
    while pages[-1].start:
        pages.append(view(end=pages[-1].start))
    assert len(pages) == 4 and outline(pages[-1])[0] == (1, "Mend the tests")
    assert sum(entry.rounds for page in pages for entry in page.entries) == pages[0].total == 131
    assert view(start=0).end == 30
    assert (30, "ls") in outline(view(incident=1))[:4]


def test_subagents_are_nested_and_a_call_with_no_end_is_shown(stored):
    story = asked().start("Bash", {"command": "ls"}, call_id=1)
    story.add(
        EventKind.TOOL_CALL, name="Bash", call_id=1, **fingerprints("Bash", {"command": "ls"})
    )
    story.start("Bash", {"command": "make"}, call_id=2).wait(1).add(**prompt_of("Stop that"))
    for turn in "xy":
        for name in "ab":
            story.in_run(f"main/{name}", "main").call(f"cat {name}{turn}", turn)
    story.in_run("main").start("Bash", {"command": "sleep 900"}, call_id=3)
    main = SimpleNamespace(instance="agent", run="main", others=())
    live = SimpleNamespace(assessments=lambda: [main])
    entries = stored(story, live)().entries
    assert [
        (e.depth, step.kind, step.input or step.name) for e in entries[1:] for step in e.steps
    ] == [
        (0, "tool_call", "ls"),
        (0, "unfinished_call", "make"),
        (0, "prompt", "Stop that"),
        (1, "run", "a"),
        (1, "tool_call", "cat ax"),
        (1, "tool_call", "cat ay"),
        (1, "run", "b"),
        (1, "tool_call", "cat bx"),
        (1, "tool_call", "cat by"),
        (0, "open_call", "sleep 900"),
    ]


def test_a_call_that_hung_is_marked_although_its_return_ended_the_incident(stored):
    story = asked().work(3).start("Bash", {"command": "make"}, call_id=1, ok=True)
    ended = {
        "name": "Bash",
        "call_id": 1,
        "started_at": story.now,
        "phase": Phase.MODEL,
        "ok": True,
    }
    story.wait(3000).add(EventKind.TOOL_CALL, **ended, **fingerprints("Bash", "make", "built"))
    entries = stored(story.work(3))().entries
    assert "make" in [entry.steps[0].input for entry in entries if entry.incidents]


def test_a_declined_call_shows_what_was_asked_for(stored):
    story = asked().start("Bash", {"command": "rm -rf build"}, call_id=1)
    [step] = stored(story.add(EventKind.TOOL_CALL, name="Bash", call_id=1))().entries[-1].steps
    assert (step.kind, step.input) == ("skipped_call", "rm -rf build")


def test_a_result_that_came_later_is_shown_with_its_call(stored):
    story = asked().call("ls")
    call = story.events[-1]
    story.add(EventKind.TOOL_RESULT, **fingerprints("bash", {"command": "ls"}, "a.py"))
    story.events[-1].id = digest(call.id, "result")
    assert [step.output for step in stored(story)().entries[-1].steps] == ["a.py"]


def test_with_hashes_no_text_is_stored_and_repeats_still_show(stored, database):
    story = asked().repeat(9, "pytest", "KeyError").call("ls src", "b.py").say("It works now.")
    view = stored(story, store={"content": "hashes"})()
    assert not view.stores_content
    assert outline(view) == [(1, None), (9, "bash"), (1, "bash"), (1, None)]
    assert view.entries[1].steps[0].fingerprint != view.entries[2].steps[0].fingerprint
    everything = str(database.read("FROM events").to_pylist())
    assert not any(word in everything for word in ("Mend", "pytest", "KeyError", "works"))


@pytest.mark.parametrize(
    "value",
    [
        *(f"{'x ' * before}{SECRET}{' y' * 600}" for before in (40, 45, 16_375)),
        f"{'y ' * 600}{SECRET}{' x' * 40}",
        {"env": [{"name": "DB_PASSWORD", "value": "a1B2c3D4e5"}], "note": "\ud800"},
        {"password": "correct horse a1B2c3D4e5"},
        "-----BEGIN RSA PRIVATE KEY-----\n" + "a1B2c3D4e5/MIIEowIBAAKCAQEA7bq98yhGw+Zz\n" * 2000,
    ],
    ids=range(7),
)
def test_an_excerpt_is_short_and_holds_no_part_of_a_secret(value):
    shown = excerpt(value, 200)
    assert len(shown.encode()) < 260 and "a1B2" not in shown and "D4e5" not in shown


def test_a_finished_run_shows_its_worst_stretch_whatever_heartbeats_follow(stored):
    story = asked().work(30).repeat(25)
    worst_by = story.now
    story.work(40).say("Done.")
    for _ in range(10_100):
        story.wait(0.01).add(EventKind.HEARTBEAT)
    view = stored(story.end())("instance")
    scores = view.scores
    assert worst_by - 20 <= scores.worst_at <= worst_by
    assert scores.score > scores.usual_score and scores.healthy_share < 0.05
    assert {row.name: row.value for row in scores.inputs}["known_share"] > 0.9
    assert sum(step.kind == "tool_call" for step in view.steps) == 95
