"""The guard in the agent's own process."""

import asyncio
import inspect
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context
from dataclasses import dataclass
from itertools import count, cycle

import numpy as np
import pytest

import fleetward
from tests.support.sdk import daemon_for, events_of, incident_of


def story(calls):
    """For each call: `.` for its result, `!` for an error, `m` for a message, `X` if stopped."""
    told = ""
    for call in calls:
        try:
            told += "m" if str(call()).startswith("[fleetward]") else "."
        except fleetward.LoopError:
            return told + "X"
        except OSError:
            told += "!"
    return told


@pytest.fixture
def guard():
    return fleetward.Guard()


def look(query="a", context=None):
    return "The index has no entry of that name in any of its sections."


def broken(path="a"):
    raise OSError("the disk is not mounted")


def test_the_fifth_equal_call_gets_a_message_and_the_sixth_is_stopped(guard, home):
    tool = guard.tool(look)
    assert story([lambda: tool("a"), lambda: tool(query="a")] * 2) == "...."
    assert tool("a").endswith(f"The result was:\n{look()}")
    with pytest.raises(fleetward.LoopError, match="same `look` call had the same result 6 times"):
        tool("a")
    assert not home.path.exists()


def test_a_model_that_takes_the_advice_goes_on_and_is_told_again_later(guard):
    tool = guard.tool(look)
    assert story([tool] * 5 + [lambda: tool("b")] + [tool] * 6) == "....m.....mX"


def test_a_cycle_is_stopped_a_round_after_the_message(guard):
    tool, queries = guard.tool(look), cycle("ab")
    assert story([lambda: tool(next(queries))] * 20) == ".........m.X"


def test_equal_failures_pass_through_until_they_are_a_loop(guard):
    assert story([guard.tool(broken)] * 9) == "!!!mX"


def test_a_failure_that_is_returned_counts_like_one_that_is_raised(guard):
    tool, options = guard.tool(lambda command: "bash: pytset: command not found"), iter("vxqsl")
    assert story([lambda: tool(f"pytset -{next(options)}")] * 5) == "...mX"


def test_calls_that_differ_only_in_a_counter_are_a_loop(guard):
    tool, pages = guard.tool(look), count()
    assert story([lambda: tool(f"page {next(pages)}")] * 30) == "." * 15 + "mX"


def test_new_results_and_deliberate_waits_are_no_loop(guard):
    percents = count()
    assert story([guard.tool(lambda: f"{next(percents)}% done")] * 50) == "." * 50
    shell = guard.tool(lambda command: "pending")
    assert story([lambda: shell("sleep 30; gh pr checks")] * 50) == "." * 50


def test_long_values_that_differ_only_in_the_middle_are_no_loop(guard):
    texts = (f"{'a ' * 5000}{letter}{' b' * 5000}" for letter in cycle("ghijklmnopqrstuvwxyz"))
    write = guard.tool(lambda text: "written")
    assert story([lambda: write(next(texts))] * 10) == "." * 10
    assert story([guard.tool(lambda: next(texts))] * 10) == "." * 10


def test_a_frameworks_context_and_ignored_arguments_do_not_hide_a_loop():
    class RunContext:
        def __repr__(self):
            return str(next(steps))

    steps, tool = count(), fleetward.Guard().tool(look)
    assert story([lambda: tool("a", RunContext())] * 9) == "....mX"
    tool = fleetward.Guard().tool(look, ignore=["context"])
    assert story([lambda: tool("a", next(steps))] * 9) == "....mX"


def test_runs_are_counted_apart_and_calls_in_flight_are_not_stopped(guard):
    @guard.tool
    async def fetch(url: str) -> str:
        await asyncio.sleep(0)
        return "busy"

    async def request(calls):
        with guard.run():
            return await asyncio.gather(*(fetch("a") for _ in range(calls)))

    async def serve():
        return await asyncio.gather(*(request(calls) for calls in (4, 4, 8)))

    results = [[result == "busy" for result in each] for each in asyncio.run(serve())]
    assert results == [[True] * 4, [True] * 4, [True] * 4 + [False] + [True] * 3]
    assert str(inspect.signature(fetch)) == "(url: str) -> str"


class Order:
    def __init__(self, item):
        self.item = item


@dataclass
class SearchContext:
    words: str


def long_array(word):
    return np.array([0] * 2000 + [sum(map(ord, word))] + [0] * 2000)


@pytest.mark.parametrize("make", [Order, SearchContext, long_array, lambda word: iter([word])])
def test_values_whose_text_hides_their_difference_are_no_loop(make):
    values = (make("g" * length) for length in count(1))
    save = fleetward.Guard().tool(lambda value: "saved")
    assert story([lambda: save(next(values))] * 30) == "." * 30
    assert story([fleetward.Guard().tool(lambda: [next(values)])] * 30) == "." * 30


def test_equal_objects_are_a_loop_wherever_they_are_in_memory(guard):
    orders = iter([Order("tea") for _ in range(9)])
    assert story([guard.tool(lambda: next(orders))] * 9) == "....mX"


def test_a_methods_own_state_does_not_hide_a_loop(guard):
    @dataclass
    class Tools:
        calls: int = 0

        @guard.tool
        def look(self):
            self.calls += 1
            return "nothing"

    assert story([Tools().look] * 9) == "....mX"


def test_a_coroutine_from_a_plain_function_is_judged_by_its_result(guard):
    results = iter([*"ghijklmnopqrstuvwxyz", *["same"] * 9])
    tool = guard.tool(lambda: asyncio.sleep(0, next(results)))
    assert story([lambda: asyncio.run(tool())] * 29) == "." * 24 + "mX"


def test_calls_in_a_pools_threads_belong_to_the_only_open_run(guard):
    tool = guard.tool(look)
    with ThreadPoolExecutor(1) as pool:
        for calls, expected in ((4, "...."), (4, "...."), (9, "....mX")):
            with guard.run():
                assert story([lambda: pool.submit(tool).result()] * calls) == expected


def test_a_call_that_may_be_of_several_runs_is_not_counted(guard, caplog):
    tool = guard.tool(look)
    with guard.run(), guard.run():
        assert story([lambda: Context().run(tool)] * 9) == "." * 9
    assert caplog.text.count("copy_context") == 1


def test_reset_begins_a_new_task(guard):
    tool = guard.tool(look)
    assert story([tool] * 4 + [guard.reset] + [tool] * 4) == "." * 9


def test_what_cannot_be_guarded_is_refused(guard):
    with pytest.raises(fleetward.FleetwardError, match="whole numbers from 2, not 1"):
        fleetward.Guard(loop_repeats=1)
    with pytest.raises(fleetward.FleetwardError, match="before a framework's own decorator"):
        guard.tool(object())
    with pytest.raises(fleetward.FleetwardError, match="no argument 'state'"):
        guard.tool(look, ignore="state")


@pytest.mark.integration
def test_a_daemon_hears_of_the_loop(home):
    with daemon_for(home) as client:
        tool = fleetward.Guard("guarded").tool(look)
        assert story([tool] * 9) == "....mX"
        assert story([lambda: tool("b")] * 9) == "....mX"
        with fleetward.Instance("own") as agent:
            assert story([fleetward.Guard().tool(look)] * 9) == "....mX"
            tool = fleetward.Guard("own").tool(look)  # as in a pool's thread
            assert story([lambda: Context().run(tool)] * 9) == "....mX"
            assert agent.flush(60)
        assert events_of(client, "own", "kind").count(("tool_call",)) == 0
        assert events_of(client, "guarded", "kind").count(("tool_call",)) == 11
        incident = incident_of(client, "guarded")
        assert incident["kind"] == "loop"
        assert "`look` call and result 5 times" in incident["evidence"]
        for name in ("guarded", "own"):
            assert "A guard stopped the agent" in str(events_of(client, name, "detail"))
