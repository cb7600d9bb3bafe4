"""Stopping an agent whose processes are not all ours to signal."""

import subprocess

import psutil
import pytest

from fleetward_core.errors import FleetwardError
from fleetward_terminal.processes import AgentProcess
from fleetward_terminal.profile import plain_profile
from fleetward_terminal.relaunch import stop
from tests.support import wait_until


@pytest.mark.integration
def test_a_child_that_may_not_be_signalled_does_not_keep_the_rest_alive(monkeypatch):
    send = psutil.Process._send_signal

    def refuse(protected):
        def guarded(process, signal):
            if process == protected:
                raise psutil.AccessDenied(process.pid)
            send(process, signal)

        monkeypatch.setattr(psutil.Process, "_send_signal", guarded)

    with subprocess.Popen(["sh", "-c", "sleep 60 & sleep 60 & wait"]) as shell:
        agent = AgentProcess(psutil.Process(shell.pid), plain_profile("sh"))
        wait_until(lambda: len(agent.process.children()) == 2)
        theirs, ours = (AgentProcess(one, agent.profile) for one in agent.process.children())
        try:
            refuse(agent.process)
            with pytest.raises(FleetwardError, match="another user's"):
                stop(agent)
            refuse(theirs.process)
            stop(agent)
            assert [one.is_alive() for one in (agent, theirs, ours)] == [False, True, False]
        finally:
            send(theirs.process, 9)
            shell.kill()
