"""Checks that every detector fires on its own fault and stays quiet on healthy work.

A new detector needs an entry in `FAULTS`. Thresholds, onsets and the wording of evidence are tested
in the neighbouring files.
"""

import inspect
from collections import defaultdict
from importlib import import_module
from pkgutil import iter_modules

import pytest

from fleetward_core.events import EventKind, Phase
from fleetward_core.settings import Settings
from fleetward_models import detectors
from fleetward_models.detectors.base import Rule
from fleetward_models.evaluation.examples import examples
from fleetward_models.evaluation.labels import Label
from fleetward_models.forests.fitting import fit
from fleetward_models.forests.shipped import shipped_model
from fleetward_models.groups import GROUP_DETECTORS
from fleetward_models.replay.incidents import assess_history, fold
from tests.support import futile
from tests.support.scenario import START, Scenario, history_of, in_pane

REGISTERED = [*(detector.__name__ for detector in detectors.DETECTORS), *GROUP_DETECTORS]

# Spending has no limit by default. Only the overspend story reaches this one.
SETTINGS = Settings(detect={"max_cost_usd": 5, "service_runs": 10})

# Scenarios share one replay, so far apart in time that none is a peer of another.
SLOT_S = 18_000


class Slot:
    """Makes the scenarios of one case, all in its own slot of time."""

    def __init__(self, slot):
        self.slot, self.scenarios = slot, []

    def name(self, instance):
        return f"{self.slot}-{instance}"

    def traced(self, instance="agent", start=0, **shared):
        """An agent that is known by its telemetry alone."""
        self.scenarios.append(
            Scenario(self.name(instance), start=self.slot * SLOT_S + start, **shared)
        )
        return self.scenarios[-1]

    def in_pane(self, instance="agent", **shared):
        return self.traced(instance, **shared).pane("working").prompt()


def counting_attempts(s):
    scenario = s.traced()
    for number in range(100, 120):
        scenario.call(f"./try --attempt {number}", f"attempt {number}")


def only_talking(s):
    scenario = s.in_pane().work(40, after=30)
    for _ in range(24):
        scenario.wait(30).add(EventKind.MODEL_CALL, phase=Phase.MODEL, ok=True, output_tokens=100)


def waiting_for_each_other(s):
    for name, peer in ("ab", "ba"):
        s.traced(name).work().add(EventKind.WAIT, name=s.name(peer)).wait(300)


def one_worker_with_all_the_work(s):
    s.in_pane("busy", role="coder").add(EventKind.QUEUE, amount=5).work(90, after=10)
    s.in_pane("idle", role="coder").work().pane("at_prompt").wait(900)


def provider_down(s):
    for name in "abcd":
        s.in_pane(name).work().pane("retrying", status_code=500).wait(60)


def short_runs(s, failing_from):
    for number in range(60):
        run = s.traced(f"run-{number}", start=20 * number, client=s.name("shop"))
        run.prompt().wait(1).end(ok=number < failing_from)


def long_pause(scenario):
    """Too short for `silence` without a pane. The classifier is trained to flag it."""
    return scenario.work(20, after=5).wait(280)


# For each detector: the kind of its findings, and a function that tells its fault's story.
FAULTS = {
    "crashed": ("crashed", lambda s: s.in_pane().work().pane("exited", ok=False).wait(20)),
    "lost_heartbeat": (
        "crashed",
        lambda s: s.traced().work().add(EventKind.HEARTBEAT, amount=10).wait(60),
    ),
    "dialog": ("needs_input", lambda s: s.in_pane().work().pane("dialog").wait(100)),
    "question": (
        "needs_input",
        lambda s: s.in_pane().work().add(EventKind.QUESTION).pane("at_prompt").wait(100),
    ),
    "stopped_early": (
        "unfinished",
        lambda s: s.in_pane().work().add(EventKind.UNFINISHED).pane("at_prompt").wait(400),
    ),
    "rate_limited": (
        "rate_limited",
        lambda s: s.in_pane().work().pane("retrying", status_code=429).wait(100),
    ),
    "refused_turn": (
        "needs_input",
        lambda s: s.in_pane().pane("at_prompt", detail="Invalid API key", status_code=401).wait(30),
    ),
    "lost_turn": (
        "stuck",
        lambda s: s.in_pane().pane("at_prompt", detail="API Error", status_code=500).wait(30),
    ),
    "full_context": (
        "needs_input",
        lambda s: s.in_pane().pane("at_prompt", detail="Too long", status_code=413).wait(30),
    ),
    "unseen_dialog": ("needs_input", lambda s: s.traced().work().start("Edit").wait(800)),
    "answer_loop": ("loop", lambda s: s.traced().prompt().work().sent_back(6).wait(10)),
    "compaction_loop": (
        "loop",
        lambda s: s.in_pane().work().every(60, 3, EventKind.COMPACTION).wait(10),
    ),
    "deadlock": ("deadlock", waiting_for_each_other),
    "overspend": ("overspend", lambda s: s.traced(cost_usd=3).prompt().prompt().work().wait(10)),
    "error_loop": ("error_loop", lambda s: s.traced().work().repeat(4, "make", ok=False).wait(10)),
    "lasting_failure": ("error_loop", lambda s: futile.useless_edits(s.traced()).wait(10)),
    "failing_calls": ("error_loop", lambda s: futile.different_failures(s.traced()).wait(10)),
    "repeated_edit": ("loop", lambda s: futile.growing_file(s.traced()).wait(10)),
    "refused_finish": ("loop", lambda s: futile.refused_done(s.traced()).wait(10)),
    "empty_searches": ("loop", lambda s: futile.empty_searches(s.traced()).wait(10)),
    "exact_loop": ("loop", lambda s: s.traced().work().repeat(6).wait(10)),
    "near_loop": ("loop", counting_attempts),
    "reported_loop": (
        "loop",
        lambda s: s.in_pane().work().wait(1).add(EventKind.LOOP_REPORTED).wait(20),
    ),
    "silence": ("stuck", lambda s: s.in_pane().work().wait(120)),
    "slow_progress": ("degraded", lambda s: s.in_pane().work(30, after=10).work(24, after=32)),
    "low_output": (
        "degraded",
        lambda s: s.in_pane().work(30, after=20, tokens=2000).work(35, after=20, tokens=10),
    ),
    "no_tools": ("degraded", only_talking),
    "waiting": (
        "waiting",
        lambda s: s.in_pane().work().pane("at_prompt").add(EventKind.QUEUE, amount=2).wait(900),
    ),
    "imbalance": ("imbalance", one_worker_with_all_the_work),
    "mostly_repeats": ("loop", lambda s: s.in_pane().repeat(12).work(1).repeat(12).wait(10)),
    "forest": ("degraded", lambda s: s.in_pane().work(30).work(15, after=20)),
    "classifier": ("degraded", lambda s: long_pause(s.traced())),
    "outage": ("outage", provider_down),
    "service_shift": ("degraded", lambda s: short_runs(s, failing_from=40)),
}


def two_turns(s):
    s.in_pane().work(40).pane("at_prompt").wait(400).pane("working").prompt().work(40)


def failing_in_new_ways(s):
    scenario = s.traced()
    for attempt in range(30):
        scenario.work(1).call("pytest", f"test_{'x' * attempt} failed", ok=False)


def long_build(s):
    scenario = s.in_pane().work(12).pane("working", phase=Phase.TOOL)
    scenario.every(20, 30, EventKind.TOOL_BUSY)


def steady_heartbeats(s):
    scenario = s.traced()
    for _ in range(10):
        scenario.work(5).add(EventKind.HEARTBEAT, amount=10)
    scenario.end()


def lead_waiting_for_busy_workers(s):
    s.traced("lead").work().add(EventKind.WAIT, name=s.name("a")).wait(500)
    for name in "abc":
        s.in_pane(name, role="coder").add(EventKind.QUEUE, amount=2).work(60, after=10)


HEALTHY = {
    "two turns with a rest between": two_turns,
    "a run that ends": lambda s: s.traced().prompt().work(40).end(),
    "a clean exit": lambda s: s.in_pane().work().pane("exited", ok=True).wait(60),
    "a model that is always slow": lambda s: s.in_pane().work(20, after=45),
    "tests that fail in new ways": failing_in_new_ways,
    "a long build": long_build,
    "a long streamed answer": lambda s: s.in_pane().work(12).every(10, 60, EventKind.STREAMING),
    "polling a job": lambda s: s.in_pane().work().repeat(15, "sleep 30; gh run view", after=30),
    "a dialog that is answered at once": (
        lambda s: s.in_pane().work().pane("dialog").wait(6).pane("working").work()
    ),
    "an unfinished task with a person present": lambda s: (
        (s.in_pane().work().add(EventKind.UNFINISHED).pane("at_prompt").wait(200))
        .pane("working")
        .prompt()
        .say("Here is why.")
        .pane("at_prompt")
        .wait(400)
    ),
    "a compaction": lambda s: (
        s.in_pane().work().pane("compacting").wait(200).pane("working").work()
    ),
    "a brief retry": (
        lambda s: (
            s.in_pane().work().pane("retrying", status_code=429).wait(10).pane("working").work()
        )
    ),
    "steady heartbeats": steady_heartbeats,
    "a lead that waits for busy workers": lead_waiting_for_busy_workers,
    "a steady service": lambda s: short_runs(s, failing_from=60),
}


class Replayed:
    """The assessments, findings and incidents of each scenario, from one replay of them all."""

    def __init__(self, scripts, model):
        scenarios, names = [], list(scripts)
        for slot, script in enumerate(scripts.values()):
            script(scenario := Slot(slot))
            scenarios += scenario.scenarios
        assessments = list(assess_history(history_of(scenarios), SETTINGS, model))
        self.assessments, self.incidents = defaultdict(list), defaultdict(list)
        for assessment in assessments:
            self.assessments[names[int(assessment.at - START) // SLOT_S]].append(assessment)
        for incident in fold(assessments, SETTINGS):
            self.incidents[names[int(incident.detected_at - START) // SLOT_S]].append(incident)

    def findings(self, scenario):
        return [finding for each in self.assessments[scenario] for finding in each.findings]


@pytest.fixture(scope="module")
def shipped():
    return Replayed(
        {name: script for name, (_, script) in FAULTS.items()} | HEALTHY, shipped_model()
    )


@pytest.fixture(scope="module")
def trained():
    """The shipped model has no classifier, so this one is fitted on incidents marked real."""
    sound = [in_pane(instance=f"sound-{n}").work(20, after=5) for n in range(24)]
    paused = [long_pause(Scenario(f"paused-{n}")) for n in range(10)]
    marks = [Label(s.instance, "stuck", s.instance, s.now - 200, s.now) for s in paused]
    model = fit(examples(history_of(sound + paused), marks, SETTINGS), SETTINGS, 0, supervised=True)
    return Replayed({"classifier": FAULTS["classifier"][1]} | HEALTHY, model)


@pytest.fixture
def replayed(request, detector):
    return request.getfixturevalue("trained" if detector == "classifier" else "shipped")


def test_every_detector_has_one_name_and_one_fault_story():
    assert sorted(REGISTERED) == sorted(FAULTS)


def test_every_detector_in_the_package_is_registered():
    modules = iter_modules(detectors.__path__, f"{detectors.__name__}.")
    defined = {
        function
        for module in modules
        for name, function in inspect.getmembers(import_module(module.name), inspect.isfunction)
        if not name.startswith("_") and inspect.signature(function).return_annotation is Rule
    }
    assert defined == set(detectors.DETECTORS)


@pytest.mark.parametrize("detector", REGISTERED)
def test_it_reports_its_fault_with_the_right_kind_and_evidence(detector, replayed):
    kind, _ = FAULTS[detector]
    findings = [each for each in replayed.findings(detector) if each.detector == detector]
    assert {finding.kind for finding in findings} == {kind}
    assert all(finding.evidence and 0 < finding.confidence <= 1 for finding in findings)


@pytest.mark.parametrize("detector", REGISTERED)
def test_its_fault_opens_an_incident(detector, replayed):
    kind, _ = FAULTS[detector]
    [incident] = [each for each in replayed.incidents[detector] if detector in each.detectors]
    assert incident.kind == kind
    assert incident.evidence


@pytest.mark.parametrize("work", HEALTHY)
@pytest.mark.parametrize("model", ["shipped", "trained"])
def test_no_detector_finds_anything_at_any_tick_of_healthy_work(request, model, work):
    replayed = request.getfixturevalue(model)
    assert replayed.assessments[work]
    assert replayed.findings(work) == []
