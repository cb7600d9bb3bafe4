"""The tables of actions and of kinds of incident are complete, and agree with each other."""

from fleetward_core.actions import ACTIONS, Escape, PaneOperation
from fleetward_core.commands import CommandKind
from fleetward_core.incident_kinds import KINDS, LADDERS, TASK_KINDS
from fleetward_core.settings.act import LadderSettings
from fleetward_core.vocabulary import Action, IncidentKind


def test_every_action_and_every_kind_has_a_row():
    assert set(ACTIONS) == set(Action)
    assert set(KINDS) == set(IncidentKind)


def test_every_command_and_pane_operation_carries_some_action():
    assert {kind for spec in ACTIONS.values() for kind in spec.commands} == set(CommandKind)
    assert {spec.pane for spec in ACTIONS.values()} == {None, *PaneOperation}


def test_only_an_escalation_has_no_way_to_an_agent():
    undeliverable = [
        action for action, spec in ACTIONS.items() if not (spec.pane or spec.commands or spec.hook)
    ]
    assert undeliverable == [Action.ESCALATE]


def test_only_these_actions_press_escape():
    pressing = {action for action, spec in ACTIONS.items() if spec.escape != Escape.NEVER}
    assert pressing == {Action.INTERRUPT, Action.COORDINATE, Action.SPAWN_HELPER}


def test_an_action_that_ends_the_agents_work_is_drastic():
    for action, spec in ACTIONS.items():
        ends_process = spec.pane in (PaneOperation.RESTART, PaneOperation.TERMINATE)
        assert spec.is_drastic == (ends_process or action == Action.END_TURN)


def test_the_board_opens_exactly_the_kinds_named_after_tasks():
    assert {kind for kind in IncidentKind if kind.startswith("task_")} == TASK_KINDS


def test_each_ladder_with_steps_has_a_setting_whose_default_is_allowed():
    defaults = dict(LadderSettings())
    assert set(defaults) == {name for name, spec in LADDERS.items() if spec.allowed_steps}
    for name, steps in defaults.items():
        assert set(steps) <= set(LADDERS[name].allowed_steps)
