"""Time in which the daemon was down, stalled or unable to store is neither silence nor recovery."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fleetward_core.vocabulary import Mode
from tests.support.scenario import in_pane
from tests.support.supervisor_harness import SupervisorHarness

QUICK = {"tick_s": 15, "detect": {"stuck_in_pane_s": 60}}


def stall(run, seconds, restarts=False):
    """Nothing is read meanwhile, not even the pane."""
    run.scenario.now += seconds
    run.clock.now = run.scenario.now - 15
    if restarts:
        run.restart()
    run.play()


@pytest.mark.integration
def test_a_full_disk_leads_to_no_incident_and_no_action(tmp_path):
    mount = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=16m tmpfs "$0" && exec "$@"']
    if not shutil.which("unshare") or subprocess.call([*mount, tmp_path, "true"]):
        pytest.skip("a tmpfs cannot be mounted here")
    scenario = [sys.executable, "-m", "tests.support.full_disk", tmp_path]
    told = subprocess.check_output([*mount, tmp_path, *scenario], cwd=Path(__file__).parents[2])
    result = json.loads(told)
    refusals = result.pop("refusals")
    assert len(refusals) >= 30 and "No space left" in refusals[0]
    nothing = {key: [] for key in ("later_refusals", "incidents", "messages", "notices")}
    assert result == nothing | {"states": ["active", "active"]}


def test_refused_telemetry_is_no_silence_though_the_journal_works(database):
    run = SupervisorHarness(database, in_pane().work(), **QUICK)
    run.is_losing_telemetry = True
    run.then(run.scenario.wait(105))
    run.is_losing_telemetry = False
    run.then(run.scenario.wait(45))
    assert run.outcomes() == []
    run.then(run.scenario.wait(30))
    assert run.steps() == ["interrupt confirmed"]


@pytest.mark.parametrize("restarts", [False, True])
def test_a_hang_and_its_approved_proposal_outlast_a_blind_time(database, restarts):
    run = SupervisorHarness(database, in_pane().work(), mode=Mode.APPROVE, **QUICK)
    run.then(run.scenario.wait(90))
    stall(run, 200, restarts)
    assert (run.steps(), run.states()) == (["interrupt proposed approval"], {"agent": "stuck"})
    run.supervisor.answer(1, approved=True)
    run.then(run.scenario.wait(15))
    assert (run.steps(), run.states()) == (["interrupt held blind"], {"agent": "stuck"})
    run.then(run.scenario.wait(15))
    assert (run.steps(), len(run.notices)) == (["interrupt confirmed"], 1)


def test_a_loop_that_ended_while_we_were_blind_is_not_interrupted(database):
    run = SupervisorHarness(database, in_pane().work(), mode=Mode.APPROVE, **QUICK)
    run.loop_until_decided()
    run.play().supervisor.answer(1, approved=True)
    stall(run, 200)
    run.then(run.scenario.wait(10).work(3))
    assert (run.steps(), run.messages, run.outcomes()) == (["interrupt expired"], [], ["resolved"])


@pytest.mark.parametrize("seconds", [200, 7200])
def test_a_dialog_that_outlasts_a_blind_time_is_still_one_incident(database, seconds):
    run = SupervisorHarness(
        database,
        in_pane().work().pane("dialog", detail="Run it?"),
        notify={"remind_s": 86_400},
        **QUICK,
    )
    run.then(run.scenario.wait(30))
    stall(run, seconds)
    assert run.states() == {"agent": "blocked"}
    run.then(run.scenario.pane("dialog", detail="Run it?").wait(45))
    assert (run.outcomes(), len(run.notices), run.states()) == ([None], 1, {"agent": "blocked"})
