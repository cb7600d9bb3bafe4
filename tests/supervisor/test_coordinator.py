"""Budgets and leases that two daemons share through a real Redis."""

from concurrent.futures import ThreadPoolExecutor
from itertools import count
from types import SimpleNamespace

import pytest
import redis

from fleetward_core.errors import FleetwardError
from fleetward_core.settings import Settings
from fleetward_supervisor import coordinator
from fleetward_supervisor.coordinator import RedisCoordinator
from tests.support import wait_until
from tests.support.scenario import in_pane
from tests.support.servers import free_ports, redis_server

_ids = count(1)


@pytest.fixture(autouse=True)
def _patience(monkeypatch):
    """On a busy machine, a Redis that is there can take over a second."""
    monkeypatch.setattr(coordinator, "_TIMEOUT_S", 60)


@pytest.fixture
def port(tmp_path):
    [chosen] = free_ports(1)
    with redis_server(tmp_path, chosen):
        yield chosen


def daemon(port, name, lease_s=600, **act):
    settings = Settings(act=act, hosts={"lease_s": lease_s})
    return RedisCoordinator(f"redis://127.0.0.1:{port}", name, settings)


def step(instance, action="interrupt"):
    return SimpleNamespace(
        id=next(_ids), created_at=0, instance=instance, action=action, ladder="loop"
    )


def looping(host, shared, instance, **settings):
    scenario = in_pane(instance=instance).work().repeat(7, after=1)
    harness = host(scenario, federation={"coordinator": shared}, tick_s=20, **settings)
    harness.loop_until_decided()
    return harness


@pytest.mark.integration
def test_two_daemons_that_watch_one_agent_send_it_one_message(host, port):
    first, second = (looping(host, daemon(port, name), "agent") for name in ("one", "two"))
    assert (first.steps(), second.steps()) == (["interrupt confirmed"], ["interrupt held lease"])
    assert second.messages == []


@pytest.mark.integration
def test_the_hourly_cap_is_for_all_hosts_and_lifts_when_the_hour_has_passed(host, port):
    looping(host, daemon(port, "one", hourly_cap=1), "a")
    second = looping(host, daemon(port, "two", hourly_cap=1), "b")
    second.then(second.scenario.repeat(4, after=5))
    assert second.steps() == ["interrupt blocked shared_cap", "escalate sent"]
    with redis.Redis("127.0.0.1", port) as server:
        [act] = server.zrange("fleetward:1:acts", 0, -1)
        server.zincrby("fleetward:1:acts", -3600, act)
    second.then(second.scenario.repeat(4, after=5))
    assert second.steps()[2:] == ["interrupt confirmed"]


@pytest.mark.integration
def test_daemons_that_race_get_no_more_than_the_budget(port):
    def attempt(number):
        shared = daemon(port, str(number), helpers=3)
        return shared.objection(step(f"agent {number}", "spawn_helper"), take=True)

    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(attempt, range(16)))
    assert (answers.count(None), answers.count("shared_helpers")) == (3, 13)


@pytest.mark.integration
def test_asking_spends_nothing_and_a_step_that_is_tried_again_counts_once(port):
    shared, again = daemon(port, "one", hourly_cap=1), step("a")
    assert shared.objection(step("b"), take=False) is None
    assert [shared.objection(each, take=True) for each in (again, again, step("b"))] == [
        None,
        None,
        "shared_cap",
    ]


@pytest.mark.integration
def test_a_lease_outlives_a_restart_and_passes_on_when_its_holder_is_gone(port):
    other = daemon(port, "two")
    daemon(port, "one").renew(["a", "(board)"])
    other.renew(["a"])
    assert other.objection(step("a"), take=True) == "lease"
    assert other.objection(step("(board)"), take=True) is None
    assert daemon(port, "one", lease_s=1).objection(step("a"), take=True) is None
    wait_until(lambda: other.objection(step("a"), take=True) is None)


@pytest.mark.integration
def test_a_long_absence_of_redis_calls_a_person_and_the_ladder_goes_on_after(
    host, tmp_path, monkeypatch
):
    monkeypatch.setattr(coordinator, "_RETRY_AFTER_S", 0)
    [port] = free_ports(1)
    harness = looping(host, daemon(port, "one"), "a", defer_s=10)
    harness.then(harness.scenario.repeat(4, after=5))
    assert harness.steps() == ["interrupt refused redis_away", "escalate sent"]
    with redis_server(tmp_path, port):
        harness.then(harness.scenario.repeat(4, after=5))
    assert harness.steps()[2:] == ["interrupt confirmed"]


@pytest.mark.parametrize(
    "url", ["redis://:secret@127.0.0.1:port", "redis://127.0.0.1:1?colour=red"]
)
def test_a_bad_url_is_refused_without_being_shown(url):
    with pytest.raises(FleetwardError, match=r"^hosts\.redis is not a valid URL of Redis$"):
        RedisCoordinator(url, "one", Settings())
