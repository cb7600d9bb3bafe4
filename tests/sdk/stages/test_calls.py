"""What the caller gets, and retries, fallbacks and the breaker."""

import asyncio
import contextvars
import inspect
import random
import subprocess
import sys
import threading
import time
from functools import partial

import pytest

import fleetward
from tests.support import Clock
from tests.support.stages import flaky, states


class Echo:
    def execute(self, value, *, name=None):
        return value


class AsyncEcho:
    name = "echo later"

    async def execute(self, value, *, name=None):
        return value


@pytest.fixture
def clock(monkeypatch):
    clock = Clock(time.time())
    monkeypatch.setattr(time, "time", clock)
    return clock


def test_every_kind_of_stage_returns_the_very_same_value(pipeline):
    value = threading.Lock()  # which cannot be serialised
    for stage in (Echo(), Echo().execute, lambda value, name: value, partial(Echo().execute)):
        assert pipeline.run(stage, value, name="the stage's own") is value
    assert asyncio.run(pipeline.run(AsyncEcho(), value)) is value
    assert asyncio.run(pipeline.run(AsyncEcho().execute(value))) is value
    assert pipeline.health()["Echo"].successes == 3
    assert pipeline.health()["echo later"].health == "healthy"


def test_a_decorated_stage_keeps_its_face(pipeline):
    class Shop:
        @pipeline.stage
        def price(self, item: str, count: int = 1):
            """In cents."""
            return len(item) * count

        @pipeline.stage(name="stock")
        async def look(self):
            return self

    shop = Shop()
    assert shop.price("tea", count=2) == 6 and asyncio.run(shop.look()) is shop
    assert list(inspect.signature(shop.price).parameters) == ["item", "count"]
    assert shop.price.__doc__ == "In cents." and inspect.iscoroutinefunction(shop.look)
    assert list(pipeline.health()) == ["Shop.price", "stock"]


@pytest.mark.parametrize("error", [ValueError("no"), StopIteration(), SystemExit(3)])
def test_an_exception_that_was_not_chosen_is_raised_as_it_is_and_at_once(pipeline, error):
    work = flaky(error)
    with pytest.raises(type(error)) as raised:
        pipeline.run(work)
    assert raised.value is error and error.__context__ is None and work.calls == 1


def test_context_variables_pass_both_ways(pipeline):
    user = contextvars.ContextVar("user")
    user.set("ada")
    pipeline.run(lambda: user.set(user.get().upper()))
    assert user.get() == "ADA"


def test_by_default_there_are_three_retries_from_five_seconds(monkeypatch):
    monkeypatch.setattr(time, "sleep", (waits := []).append)
    errors = [ConnectionError(number) for number in range(4)]
    pipeline = fleetward.Pipeline("defaults")
    with pytest.raises(ConnectionError) as raised:
        pipeline.run(flaky(*errors))
    assert raised.value is errors[3]
    ratios = [wait / least for wait, least in zip(filter(None, waits), (5, 10, 20), strict=True)]
    assert all(1 <= ratio <= 1.25 for ratio in ratios) and len(set(ratios)) == 3
    failed = [(t.retries, t.result) for t in pipeline.history() if t.state == "failed"]
    assert failed == [(number, f"ConnectionError: {number}") for number in range(4)]


def test_a_stages_policy_overrides_the_pipelines_and_the_breaker_makes_room(pipeline):
    work = flaky(*[KeyError()] * 7)
    assert pipeline.stage(work, retry_on=[KeyError], retries=7, backoff_s=0)() == "done"
    health = pipeline.health()["work"]
    assert (health.attempts, health.retries, health.failures, health.health) == (8, 7, 7, "healthy")


def test_the_fallback_gets_the_arguments_once_the_retries_are_spent(pipeline):
    work = flaky(*[ConnectionError()] * 2)
    assert pipeline.stage(work, retries=1, fallback=str.upper)("cached") == "CACHED"
    assert states(pipeline) == ["started", "failed", "retrying", "started", "failed", "fell_back"]
    assert pipeline.health()["work"].health == "degraded"


@pytest.mark.parametrize("fallback", [Echo().execute, AsyncEcho().execute])
def test_a_coroutine_falls_back_too(pipeline, fallback):
    async def broken(value):
        raise ValueError

    assert asyncio.run(pipeline.stage(broken, fallback=fallback)(7)) == 7


def test_the_breaker_opens_at_five_lets_one_through_later_and_is_reset_by_success(clock):
    def call():  # each in a run of its own, as from cron
        return fleetward.Pipeline("nightly", backoff_s=0).run(work)

    def circuit():
        return fleetward.Pipeline("nightly").health()["work"].circuit

    work = flaky(*[ConnectionError()] * 6)
    for calls in (4, 5):
        with pytest.raises(ConnectionError):
            call()
        assert work.calls == calls
    clock.now += 299
    with pytest.raises(fleetward.CircuitOpenError, match="work has failed too often"):
        call()
    assert (work.calls, circuit()) == (5, "open")

    clock.now += 2
    assert circuit() == "half_open"
    with pytest.raises(ConnectionError):
        call()
    assert (work.calls, circuit()) == (6, "open")

    clock.now += 301
    assert (call(), circuit()) == ("done", "closed")
    assert fleetward.Pipeline("nightly").health()["work"].failures_in_a_row == 0


def test_while_the_trial_runs_other_calls_fall_back(pipeline, clock):
    @pipeline.stage(breaker_failures=1, fallback=lambda _: "fallback")
    def work(step):
        return step()

    assert work(lambda: 1 / 0) == "fallback"
    clock.now += 301
    assert work(lambda: work(lambda: "second")) == "fallback"
    assert work(lambda: "third") == "third"


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"retrys": 1}, "no option 'retrys'"),
        ({"retries": -1}, "retries is -1"),
        ({"timeout_s": 0}, "timeout_s is 0"),
        ({"backoff_s": float("nan")}, "backoff_s is nan"),
        ({"retry_on": KeyboardInterrupt}, "retry_on is"),
        ({"fallback": 3}, "fallback is 3"),
        ({"fallback": AsyncEcho().execute}, "its fallback cannot be"),
        ({"name": ""}, "one line of text"),
    ],
)
def test_a_bad_option_is_refused_by_name_before_anything_runs(pipeline, options, named):
    with pytest.raises((TypeError, ValueError), match=named):
        pipeline.stage(print, **options)


def test_what_cannot_be_supervised_is_refused(pipeline):
    with pytest.raises(TypeError, match="not str"):
        pipeline.stage("fetch")
    with pytest.raises(TypeError, match="only made a coroutine"):
        pipeline.run(lambda: asyncio.sleep(0))


@pytest.mark.integration
def test_stages_import_nothing_heavy():
    program = "import fleetward, sys; fleetward.Pipeline('p').run(int); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "fleetward_sdk.stages.call" in loaded
    assert not {"duckdb", "polars", "pyarrow", "numpy", "sklearn", "streamlit"} & set(loaded)


def test_a_generator_is_refused_as_its_work_would_go_unwatched(pipeline):
    def pages():
        yield 1

    async def later_pages():
        yield 1

    for work in (pages, later_pages, partial(pages)):
        with pytest.raises(TypeError, match="pages is a generator"):
            pipeline.stage(work)


def test_methods_of_different_classes_share_no_breaker(pipeline):
    class Extract:
        @pipeline.stage(breaker_failures=1)
        def execute(self):
            raise ValueError

        def run(self):
            raise ValueError

    class Load:
        @pipeline.stage
        def execute(self):
            return "loaded"

        def run(self):
            return "loaded"

    for broken in (Extract().execute, pipeline.stage(Extract().run, breaker_failures=1)):
        with pytest.raises(ValueError):
            broken()
    assert Load().execute() == pipeline.run(Load().run) == "loaded"
    assert list(pipeline.health()) == ["Extract", "Extract.run", "Load", "Load.run"]


def test_a_shorter_reset_time_lets_a_mended_stage_through(pipeline):
    work = flaky(ValueError())
    with pytest.raises(ValueError):
        pipeline.stage(work, breaker_failures=1)()
    assert pipeline.stage(work, breaker_reset_s=0)() == "done"


def test_a_seeded_program_draws_the_same_numbers_as_without_supervision(pipeline):
    random.seed(1)
    expected = random.random()
    random.seed(1)
    with fleetward.Instance("seeded") as agent, agent.turn():
        pipeline.run(flaky(ConnectionError()))
        assert pipeline.run(random.random) == expected
