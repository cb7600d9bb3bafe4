"""What must hold for every guard, and for every source of decisions."""

from contextlib import suppress
from dataclasses import replace

import pytest

from fleetward_core.actions import ACTIONS
from fleetward_core.errors import FleetwardError
from fleetward_core.settings import ActSettings
from fleetward_core.vocabulary import PENDING, Action, DecisionStatus, Mode
from fleetward_supervisor.actuators.base import Capabilities
from fleetward_supervisor.guards import (
    GUARDS,
    SHARED,
    Consent,
    GuardContext,
    consent_objection,
    first_objection,
)
from fleetward_supervisor.policy.base import Target
from fleetward_supervisor.policy.requests import ActionRequest
from tests.support.board_harness import BoardHarness
from tests.support.project import entry
from tests.support.supervisor_harness import OPEN

ALLOWED = Consent(mode=Mode.AUTO, paused=False, approved=False)
IN_A_PANE = [action for action, spec in ACTIONS.items() if spec.pane and action != Action.ANSWER]


def context(action=Action.INTERRUPT, capabilities=OPEN, unbound=False, **facts):
    clear = GuardContext(
        limits=ActSettings(),
        action=action,
        target=Target(action=action, capabilities=capabilities, command=None, unbound=unbound),
        consent=ALLOWED,
        unverified=False,
        only_learned=False,
        outage=False,
        awaits_person=False,
        parked=False,
        cooling=False,
        crowded=False,
        over_budget=False,
        recent_restarts=4,
        helpers=ActSettings().helpers - 1,
        acts_this_hour=ActSettings().hourly_cap - 1,
    )
    return replace(clear, **facts)


# A new guard needs a line here.
OBJECTS_TO = {
    "person_only": context(Action.ANSWER),
    "further_server": context(capabilities=Capabilities(is_only_watched=True)),
    "no_pane": context(capabilities=Capabilities()),
    "no_handler": context(Action.PAUSE),
    "unbound_telemetry": context(unbound=True),
    "no_rule_agrees": context(Action.TERMINATE, only_learned=True),
    "cannot_resume": context(Action.RESTART, replace(OPEN, can_resume=False)),
    "no_helper": context(Action.SPAWN_HELPER, helpers=ActSettings().helpers),
    "restart_storm": context(Action.RESTART, recent_restarts=5),
    "budget": context(over_budget=True),
    "mode": context(consent=replace(ALLOWED, mode=Mode.OBSERVE, approved=True)),
    "paused": context(consent=replace(ALLOWED, paused=True, approved=True)),
    "outage": context(outage=True),
    "awaits_person": context(awaits_person=True),
    "parked": context(parked=True),
    "cool_down": context(cooling=True),
    "approval": context(consent=replace(ALLOWED, mode=Mode.APPROVE)),
    "hourly_cap": context(acts_this_hour=ActSettings().hourly_cap),
    "stagger": context(crowded=True),
    "person_typing": context(capabilities=replace(OPEN, person_typing=True)),
    "unsafe_screen": context(capabilities=replace(OPEN, safe_now=frozenset())),
    "blind": context(unverified=True),
}


def test_the_names_are_unique_and_each_guard_has_a_case():
    assert sorted(guard.name for guard in GUARDS) == sorted(OBJECTS_TO)
    assert OBJECTS_TO.keys().isdisjoint(SHARED)


@pytest.mark.parametrize("guard", GUARDS, ids=lambda guard: guard.name)
class TestEveryGuard:
    def test_it_is_the_first_to_object_in_its_own_situation(self, guard):
        assert first_objection(OBJECTS_TO[guard.name]) is guard

    def test_it_does_not_object_in_a_clear_one(self, guard):
        for action in IN_A_PANE:
            assert not guard.objects(context(action))
            assert not guard.objects(context(action, target=None))

    def test_it_gives_a_reason_and_a_status_in_which_nothing_is_sent(self, guard):
        assert guard.reason
        assert guard.status in (*PENDING, DecisionStatus.OBSERVED, DecisionStatus.BLOCKED)


def test_a_person_is_spared_only_the_guards_on_fleetwards_own_judgement():
    spared = {
        name
        for name, facts in OBJECTS_TO.items()
        if not first_objection(replace(facts, by_operator=True))
    }
    assert spared == {
        "person_only",
        "unbound_telemetry",
        "outage",
        "awaits_person",
        "hourly_cap",
        "blind",
    }


@pytest.mark.parametrize("name", ["mode", "paused", "approval"])
def test_consent_is_needed_with_no_instance_and_again_at_the_moment_of_sending(name):
    assert first_objection(replace(OBJECTS_TO[name], target=None)).name == name
    assert consent_objection(OBJECTS_TO[name].consent).name == name


def ladder(harness):
    harness.agents["dev-1"].prompt().pane("working").repeat(8, after=1)
    harness.wait(30, 30)


def board_edit(harness):
    harness.write(entry("a", "pending", "db-setup"))
    harness.tick(5)


def board_message(harness):
    harness.write(entry("a", "ready"))
    harness.wait(180)


def request(harness):
    harness.supervisor.request(ActionRequest(Action.INTERVENE, "dev-1", "Go on", "lead"))
    harness.tick(5)


def tasks_replace(harness):
    with suppress(FleetwardError):
        harness.replace("dev-1")


@pytest.mark.parametrize("source", [ladder, board_edit, board_message, request, tasks_replace])
@pytest.mark.parametrize("guard", [None, "paused", "mode"])
def test_every_source_acts_unless_paused_or_observing(database, home, tmp_path, source, guard):
    harness = BoardHarness(database, home, tmp_path)
    harness.agent("dev-1")
    harness.open(entry("a", "failed"), clone=True).tick()
    harness.agents["dev-1"].wait(1).pane("at_prompt")
    harness.tick(60)
    harness.supervisor.overrides.set_paused(None, guard == "paused")
    harness.supervisor.overrides.set_mode(None, Mode.OBSERVE if guard == "mode" else Mode.AUTO)
    source(harness)
    harness.close()

    first = harness.journal.decisions(harness.journal.incidents())[0]
    has_acted = bool(harness.told or harness.spawned or "db-setup" in harness.statuses())
    assert (first.guard, first.status == "confirmed", has_acted) == (guard, not guard, not guard)
