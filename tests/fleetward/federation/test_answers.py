"""A person at the parent deals with an agent in a child's pane."""

import time

import pytest

from fleetward_core.errors import FleetwardError
from fleetward_core.home import Home
from fleetward_core.tokens import host_token
from tests.support import wait_until
from tests.support.daemon import in_process
from tests.support.fake_client import FakeClient

pytestmark = pytest.mark.integration


def test_peek_answer_and_send_reach_a_childs_agent(home, tmux, tmp_path):
    agent = FakeClient(tmux, "idle", "asks=rm -rf build", "asks=git push")
    with in_process(home, time.time) as (daemon, parent):
        hosts = {"parent": f"http://127.0.0.1:{daemon.port}", "name": "east"}
        hosts["token"] = host_token(home.token(), "east")
        settings = {"hosts": hosts, "tmux_socket": tmux.socket, "detect": {"dialog_s": 0.5}}
        with in_process(Home(tmp_path / "east"), time.time, **settings):
            [incident] = wait_until(parent.incidents)
            name = incident["instance"]
            first = wait_until(lambda: parent.status() and parent.peek(name)["question"])
            assert parent.choose(incident["id"], "no")["sent"] == "No"
            with pytest.raises(FleetwardError, match="on east, nothing was sent"):
                parent.choose(first["id"], "yes")
            parent.choose(wait_until(lambda: parent.peek(name)["question"])["id"], "yes")
            wait_until(lambda: parent.peek(name)["question"])
            parent.send(name, "Now test it")
    assert all(text in agent.screen() for text in ("build: No", "push: Yes", "❯ Now test it"))
