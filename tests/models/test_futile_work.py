"""Loops in which the calls differ, each beside healthy work that looks like it."""

from functools import partial

import pytest

from fleetward_collector.fingerprints import fingerprints
from fleetward_core.events import EventKind, Origin, Phase
from tests.support import futile
from tests.support.futile import FAILING, source, word
from tests.support.scenario import Scenario, in_pane, incidents_of


def changing_line_numbers(s):
    for n in range(4):
        s.call(f"cd {word(n)}", f"bash: line {1252 + 15 * n}: cd: too many arguments", ok=False)


def changing_options(s):
    for n, option in enumerate(("-v", "-f", "-b", "-q")):
        s.call(f"python -m unittest {option} | tail", f"{word(n)}\n{FAILING}")


def edit_and_revert(s):
    for n in range(10):
        futile.edit(s, f"PRICE = {'high' if n % 2 else 'low'}")
        s.call("./total", f"total {n * 37}")


def malformed_calls(s):
    for n in range(4):
        refusal = f"Error: invalid arguments at column {n + 20}: `path` is required"
        futile.use(s, "lookup", f'{{"{word(n)}": ', refusal)


def missing_here_and_there(s):
    for n in range(8):
        s.call(f"{word(n)} --version", f"bash: {word(n)}: command not found")
        s.call(f"find / -name {word(n)}", "").call(f"ls {word(n)}", source(n))


def asking_in_new_words(s, page=lambda n: source(0)):
    for n in range(14):
        task = f"Please {word(n)} open the shop's page and find the price of green tea"
        futile.use(s, "browser", {"instruction": task}, f"I clicked {word(n)}.\n{page(n)}")


def refused_batch(s, first=0):
    s.wait(3).add(EventKind.MODEL_CALL, phase=Phase.TOOL, ok=True)
    for n in range(first, first + 5):
        refusal = "<tool_use_error>File has not been read yet.</tool_use_error>"
        prints = fingerprints("edit", {"file_path": f"{word(n)}.py"}, refusal, failed=True)
        s.wait(0.1).add(EventKind.TOOL_CALL, name="edit", phase=Phase.MODEL, ok=False, **prints)


def one_refused_batch_after_another(s):
    for n in range(4):
        refused_batch(s, 5 * n)


# For each story: the detector that names it first, and a part of its evidence.
FAULTS = {
    changing_line_numbers: ("error_loop", "error: `bash: line 1297: cd: too many arguments`"),
    changing_options: ("error_loop", "last command: `python -m unittest -q | tail`"),
    malformed_calls: ("error_loop", "`lookup` failed in the same way 4 times"),
    one_refused_batch_after_another: ("error_loop", "`edit` failed in the same way 4 times"),
    futile.useless_edits: ("lasting_failure", "error: `AssertionError: 400 != 450`"),
    futile.different_failures: ("failing_calls", "no success in the 10 calls"),
    futile.growing_file: ("repeated_edit", "file: `shop.py`"),
    edit_and_revert: ("repeated_edit", "the same edit 5 times"),
    futile.refused_done: ("refused_finish", "done with `task_done` 8 times"),
    futile.empty_searches: ("empty_searches", "found nothing in the 10 calls"),
    missing_here_and_there: ("forest", "in not_found_share (weight "),
    asking_in_new_words: ("forest", "reworded_share (weight "),
}


def fixing_one_test_at_a_time(s):
    for left in range(15, 0, -1):
        futile.edit(s, word(left))
        s.call("pytest | tail -2", f"FAILED t.py::test_last - assert 0\n{left} failed in 1s")


def a_failure_that_is_mended_each_time(s):
    for n in range(12):
        futile.edit(s, word(n))
        s.call("make test | tail", FAILING)
        futile.edit(s, word(n + 50))
        s.call("make test | tail", "OK")


def a_reported_failure_that_is_mended_each_time(s):
    for n in range(8):
        futile.edit(s, word(n))
        s.call("make test", FAILING, ok=False)
        futile.edit(s, word(n + 50))
        s.call("make test", f"{n} passed")


def other_packages_whose_tests_fail_in_the_same_words(s):
    for n in range(12):
        futile.edit(s, word(n))
        s.call(f"pytest {word(n)}", f"{n + 10} tests ran", ok=False)
        s.call(f"pytest {word(n + 50)}", f"{n + 30} tests ran")


def one_batch_of_searches_for_an_old_name(s):
    s.wait(3).add(EventKind.MODEL_CALL, phase=Phase.TOOL, ok=True)
    for n in range(12):
        prints = fingerprints("grep", {"pattern": "old", "path": word(n)}, "No files found")
        s.wait(0.1).add(EventKind.TOOL_CALL, name="grep", phase=Phase.MODEL, ok=True, **prints)


def editing_while_the_tests_pass(s):
    for n in range(20):
        futile.edit(s, word(n))
        s.call("pytest | tail", "ValueError: as expected\n12 passed in 1s")


def reading_logs_of_one_failure(s):
    for n in range(12):
        s.call(f"cat {word(n)}.log", source(n) + FAILING)


def ticking_off_each_step(s):
    for n in range(12):
        s.call(f"cat {word(n)}.py", source(n)).call("echo checked >> progress.txt", "")


def searches_that_sometimes_hit(s):
    for n in range(30):
        s.call(f"grep -r {word(n)} .", source(n) if n % 4 else "", ok=bool(n % 4))


def done_after_each_new_job(s):
    for n in range(10):
        futile.use(s, "next_job", {}, source(n))
        futile.use(s, "task_done", {"summary": word(n)}, "Accepted")


def paging(s):
    for n in range(40):
        s.call("scroll_down", source(n))


def paging_through_numbers(s):
    for n in range(40):
        rows = (f"{n * 50 + row},{n * row},tea" for row in range(50))
        s.call("next_page", "id,price,name,shop,town\n" + "\n".join(rows))


def polling_a_failing_check(s):
    for n in range(25):
        s.call("sleep 20; ./health", f"{source(0)}\ncurl: error: refused after {n}", ok=False)


HEALTHY = {
    **{
        story.__name__: story
        for story in (
            fixing_one_test_at_a_time,
            a_failure_that_is_mended_each_time,
            a_reported_failure_that_is_mended_each_time,
            refused_batch,
            other_packages_whose_tests_fail_in_the_same_words,
            one_batch_of_searches_for_an_old_name,
            editing_while_the_tests_pass,
            reading_logs_of_one_failure,
            ticking_off_each_step,
            searches_that_sometimes_hit,
            done_after_each_new_job,
            paging,
            paging_through_numbers,
            polling_a_failing_check,
        )
    },
    "one_instruction_for_new_pages": partial(asking_in_new_words, page=source),
}


@pytest.fixture(scope="module")
def incidents():
    stories = {story.__name__: story for story in FAULTS} | HEALTHY
    scenarios = [Scenario(name).prompt().work() for name in stories]
    for scenario, story in zip(scenarios, stories.values(), strict=True):
        story(scenario)
        scenario.wait(10)
    found = incidents_of(scenarios)
    return {name: [each for each in found if each.instance == name] for name in stories}


@pytest.mark.parametrize("story", FAULTS, ids=lambda story: story.__name__)
def test_a_loop_of_unequal_calls_is_named(incidents, story):
    detector, evidence = FAULTS[story]
    [incident] = incidents[story.__name__]
    assert incident.detectors[0] == detector
    assert evidence in incident.evidence


@pytest.mark.parametrize("story", HEALTHY)
def test_work_that_only_looks_like_one_is_left_alone(incidents, story):
    assert incidents[story] == []


class WithLateResults(Scenario):
    """Telemetry gives each call with its result's size, and the transcript then adds the text."""

    def call(self, command, result, ok=True):
        arguments = {"command": command}
        sized = fingerprints("bash", arguments, result_size=len(result))
        self.wait(4).add(EventKind.TOOL_CALL, name="bash", phase=Phase.MODEL, ok=ok, **sized)
        whole = fingerprints("bash", arguments, result, failed=not ok)
        return self.wait(1).add(EventKind.TOOL_RESULT, name="bash", ok=ok, **whole)


def nudged(scenario):
    return scenario.wait(12).add(EventKind.DELIVERY, Origin.SUPERVISOR, name="nudge error_loop")


@pytest.mark.parametrize("source_of_calls", [Scenario, WithLateResults])
@pytest.mark.parametrize(
    "story", [futile.useless_edits, futile.different_failures, futile.empty_searches]
)
def test_more_of_the_same_does_not_resolve_the_incident(story, source_of_calls):
    scenario = source_of_calls().prompt().work()
    story(scenario)
    story(nudged(scenario), first=100, rounds=3)
    [incident] = scenario.wait(20).incidents()
    assert incident.outcome is None


@pytest.mark.parametrize("source_of_calls", [Scenario, WithLateResults])
@pytest.mark.parametrize("result", ["OK", FAILING.replace("test_total", "test_tax")])
def test_an_edit_that_changes_the_result_resolves_it(result, source_of_calls):
    scenario = source_of_calls().prompt().work()
    futile.useless_edits(scenario)
    nudged(scenario).call("sed -i s/400/450/ shop.py", "").call(futile.TEST, result)
    [incident] = scenario.wait(20).incidents()
    assert incident.outcome == "resolved"


def test_the_onset_is_the_first_of_the_failures():
    scenario = in_pane().work(10)
    began_at = scenario.now
    futile.useless_edits(scenario)
    [incident] = scenario.wait(15).incidents()
    assert began_at < incident.onset_at <= began_at + 15
