"""The state history, and resuming from it."""

import os
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass

import pytest

import fleetward
from fleetward_sdk.stages.schema import history_file
from tests.support.stages import flaky, states


def resumed(pipeline, **options):
    return fleetward.Pipeline(pipeline.name, resume=True, **options)


@dataclass
class Square:
    side: int

    def execute(self):
        return self.side**2


def test_a_transition_has_its_result_duration_and_retry_count(pipeline):
    pipeline.run(flaky(TimeoutError("slow"), then={"rows": 3}))
    *_, failed, retrying, _, completed = pipeline.history("work", run_id=pipeline.run_id)
    assert (failed.state, failed.result, failed.retries) == ("failed", "TimeoutError: slow", 0)
    assert (completed.result, completed.retries) == ("{'rows': 3}", 1)
    assert completed.duration_s > 0 and retrying.duration_s >= 0.001 and completed.at > failed.at
    assert pipeline.history("other") == pipeline.history(run_id="other") == []


@pytest.mark.parametrize("result", [None, 0, (1, {"a"}), Square(2)])
def test_a_completed_stage_is_skipped_only_when_asked(pipeline, result):
    work = flaky(then=result)
    pipeline.run(work)
    for _ in range(2):
        assert resumed(pipeline).run(work) == result and work.calls == 1
    fleetward.Pipeline(pipeline.name).run(work)
    assert work.calls == 2


def test_each_call_is_matched_with_its_own_inputs(pipeline):
    def calls(run, sides):
        return [(run(pow, n, 2), run(Square(n)), run(lambda n=n: n * n)) for n in sides]

    calls(pipeline.run, [2, 3])
    assert calls(resumed(pipeline).run, [4, 3, 2]) == [(16,) * 3, (9,) * 3, (4,) * 3]
    assert states(pipeline).count("skipped") == 6


class Job:
    def __init__(self, pipeline):
        self.pipeline = pipeline

    def draw(self):
        return os.urandom(8)


def test_an_object_that_holds_its_pipeline_is_known_again(pipeline):
    first, second = (job.pipeline.run(job.draw) for job in map(Job, (pipeline, resumed(pipeline))))
    assert first == second


def test_a_lambdas_variables_count_as_they_are_at_each_call(pipeline):
    def squares(pipeline, sides):
        square, found = pipeline.stage(lambda: side * side), []
        for side in sides:  # noqa: B007
            found.append(square())
        return found

    assert squares(pipeline, [2, 3]) == [4, 9] and squares(resumed(pipeline), [3, 4]) == [9, 16]
    assert states(pipeline).count("skipped") == 1


def test_equal_calls_are_matched_in_their_order(pipeline):
    first = [pipeline.run(os.urandom, 8) for _ in range(2)]
    again = resumed(pipeline)
    second = [again.run(os.urandom, 8) for _ in range(3)]
    assert second[:2] == first and len(set(second)) == 3


@pytest.mark.integration
def test_inputs_are_known_again_in_another_process():
    program = (
        "import fleetward, sqlite3\n"
        "def work(*_): print('ran')\n"
        "inputs = {'tags': set('abcdefg'), 'db': sqlite3.connect(':memory:')}\n"
        "fleetward.Pipeline('p', resume=True).run(work, inputs)"
    )
    outputs = [
        subprocess.check_output(
            [sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    ]
    assert outputs == [b"ran\n", b""]


@pytest.mark.parametrize(
    ("work", "options"),
    [
        (flaky(then=threading.Lock()), {}),
        (flaky(), {"remember": False}),
        (flaky(ValueError()), {"fallback": str}),
    ],
)
def test_what_left_no_result_of_its_own_is_run_again(pipeline, work, options):
    pipeline.stage(work, **options)()
    resumed(pipeline).stage(work, **options)()
    assert work.calls == 2


def test_a_named_run_is_resumed_until_it_is_begun_anew():
    def draw(**options):
        return fleetward.Pipeline("daily", **options).run(os.urandom, 8)

    monday, tuesday = draw(run_id="monday"), draw(run_id="tuesday")
    assert (draw(resume=True), draw(run_id="monday", resume=True)) == (tuesday, monday)
    fleetward.Pipeline("daily", run_id="monday").run(int)
    assert draw(run_id="monday", resume=True) != monday


def test_many_runs_write_at_once_and_nothing_is_lost():
    def work(number):
        return fleetward.Pipeline("busy").run(abs, -number)

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(64))) == list(range(64))
    assert fleetward.Pipeline("busy").health()["abs"].successes == 64


def test_a_result_or_error_that_cannot_be_shown_still_reaches_the_caller(pipeline):
    class OddError(Exception):
        def __str__(self):
            raise RuntimeError

        __repr__ = __str__

    class Frame:
        def __bool__(self):
            raise ValueError("the truth of a frame is ambiguous")

    for value in (OddError(), "\udc80", Frame()):
        assert pipeline.run(flaky(then=value), value) is value
    for error in (OddError(), ValueError("\udc80")):
        with pytest.raises(type(error)):
            pipeline.run(flaky(error))


@pytest.mark.parametrize("fault", ["not a database", "newer fleetward"])
def test_a_history_that_cannot_be_used_is_left_alone_and_stops_nothing(home, caplog, fault):
    home.create()
    with closing(sqlite3.connect(history_file(home))) as connection:
        connection.execute("PRAGMA user_version = 99")
    if fault == "not a database":
        history_file(home).write_text("junk" * 100)
    before, pipeline = history_file(home).read_bytes(), fleetward.Pipeline("p", backoff_s=0)
    assert pipeline.run(flaky(ConnectionError())) == "done"
    assert caplog.text.count(fault) == 1 and history_file(home).read_bytes() == before
    with pytest.raises(fleetward.FleetwardError, match=fault):
        pipeline.history()


def test_history_is_kept_for_thirty_days(pipeline, monkeypatch):
    pipeline.run(int)
    later = time.time() + 31 * 86_400
    monkeypatch.setattr(time, "time", lambda: later)
    pipeline.run(str)
    assert {t.stage for t in pipeline.history()} == set(pipeline.health()) == {"str"}


def test_functions_of_one_name_do_not_get_each_others_results(pipeline):
    extract, load = {"__name__": "extract"}, {"__name__": "load"}
    for module in (extract, load):
        exec("def main(): return __name__", module)
    pipeline.run(extract["main"])
    assert resumed(pipeline).run(load["main"]) == "load"


def test_no_secret_in_an_error_or_a_summary_is_stored_or_logged(pipeline, home, caplog):
    error = ConnectionError(f"{'.' * 450} postgres://app:{'hunter2' * 9}@db is down")
    assert pipeline.stage(flaky(error, then={"token": "hunter2"}), remember=False)()
    assert "postgres://app:[redacted]@db" in pipeline.health()["work"].last_error
    stored = b"".join(file.read_bytes() for file in home.path.glob("stages.sqlite*"))
    assert b"postgres" in stored and b"hunter2" not in stored
    assert "postgres" in caplog.text and "hunter2" not in caplog.text
