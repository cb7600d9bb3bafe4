"""A time in which the daemon was down is no evidence that a task's fault has passed."""

from fleetward_core.vocabulary import Mode
from tests.support.project import entry


def test_an_approved_proposal_outlasts_a_restart(harness):
    harness.open(entry("a", "done"), entry("b", "pending", "a"), mode=Mode.APPROVE).wait(60)
    assert harness.steps() == ["task_unblocked coordinate proposed"]
    harness.supervisor.answer(1, approved=True)
    harness.restart().tick(5).tick(60)
    assert harness.steps() == ["task_unblocked coordinate confirmed"]
    assert harness.statuses()["b"] == "ready"
