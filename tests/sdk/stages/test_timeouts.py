"""Stopping a stage: in a task, in a thread and in a child process."""

import asyncio
import importlib
import itertools
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace

import psutil
import pytest

import fleetward
from fleetward_sdk.stages import child, in_process
from tests.support import wait_until
from tests.support.stages import states


def is_gone(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_coroutine_is_cancelled_and_has_cleaned_up_before_its_retry(pipeline):
    steps = []

    @pipeline.stage(timeout_s=0.05)
    async def slow():
        steps.append("began")
        if len(steps) == 1:
            try:
                await asyncio.Event().wait()
            finally:
                await asyncio.sleep(0.05)
                steps.append("cleaned up")

    asyncio.run(slow())
    assert steps == ["began", "cleaned up", "began"]
    assert states(pipeline) == ["started", "timed_out", "retrying", "started", "completed"]


def test_a_coroutine_that_ignores_cancellation_gets_no_retry_beside_it(pipeline, monkeypatch):
    monkeypatch.setattr(in_process, "CLEAN_UP_S", 0.05)

    async def stubborn():
        with suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        await asyncio.Event().wait()

    with pytest.raises(fleetward.StageTimeoutError, match="still running") as raised:
        asyncio.run(pipeline.stage(stubborn, timeout_s=0.05)())
    assert not raised.value.stopped and states(pipeline) == ["started", "timed_out"]


@pytest.mark.integration
@pytest.mark.parametrize("process", [False, True])
def test_cancelling_the_caller_stops_the_stage_and_is_no_failure(pipeline, tmp_path, process):
    @pipeline.stage(process=process, fallback=print)
    async def slow(mark):
        mark.write_text(str(os.getpid()))
        await asyncio.Event().wait()

    async def main():
        task = asyncio.create_task(slow(mark))
        await asyncio.to_thread(wait_until, lambda: mark.exists() and mark.read_text())
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert len(asyncio.all_tasks()) == 1

    mark = tmp_path / "pid"
    asyncio.run(main())
    assert states(pipeline) == ["started", "cancelled"] and is_gone(mark.read_text()) == process
    assert pipeline.health()["slow"].failures == 0


def test_a_thread_is_said_to_be_unstoppable_and_nothing_starts_beside_it(pipeline):
    release, threads = threading.Event(), []

    def work():
        threads.append(threading.current_thread())
        return release.wait()

    with pytest.raises(fleetward.StageTimeoutError, match="A thread cannot be stopped") as raised:
        pipeline.stage(work, timeout_s=0.05)()
    with pytest.raises(fleetward.StageError, match="still running"):
        fleetward.Pipeline(pipeline.name).run(work)
    assert not raised.value.stopped and len(wait_until(lambda: threads)) == 1
    release.set()
    threads[0].join()
    assert pipeline.run(work) is True


def test_nothing_starts_beside_a_thread_that_ctrl_c_left_running(pipeline, monkeypatch):
    release, run_id = threading.Event(), pipeline.run_id  # beginning a run joins threads too
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        # A real signal that came just before the wait would not end it.
        patch.setattr(threading.Thread, "join", lambda *_: signal.default_int_handler(0, None))
        pipeline.stage(release.wait, name="work")()
    with pytest.raises(fleetward.StageError, match="still running"):
        pipeline.stage(print, name="work")()
    release.set()
    history = pipeline.history(run_id=run_id)
    assert [each.state for each in history] == ["started", "cancelled", "refused"]


@pytest.mark.integration
def test_a_timeout_holds_though_the_stage_has_used_up_the_loops_threads(pipeline):
    release = threading.Event()

    @pipeline.stage(timeout_s=0.05, retries=0)
    async def hangs():
        await asyncio.to_thread(release.wait)

    async def main():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        try:
            async with asyncio.timeout(30):
                with pytest.raises(fleetward.StageTimeoutError):
                    await hangs()
                assert await pipeline.stage(asyncio.sleep, process=True)(0, "ran") == "ran"
        finally:
            release.set()

    asyncio.run(main())


def test_with_no_timeout_it_runs_in_the_callers_thread(pipeline):
    assert pipeline.stage(threading.get_ident, timeout_s=None)() == threading.get_ident()


@pytest.mark.integration
def test_a_child_is_killed_with_all_that_it_started(pipeline, tmp_path, monkeypatch):
    def work():
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        helpers = [subprocess.Popen(["sleep", "600"], start_new_session=own) for own in (0, 1)]
        (tmp_path / "pids").write_text(f"{os.getpid()} {helpers[0].pid} {helpers[1].pid}")
        (tmp_path / "ready").touch()
        time.sleep(600)

    def clock():  # time runs out once they are all there, however long that takes
        return time.monotonic() + (next(leaps) if (tmp_path / "ready").exists() else 0)

    leaps = itertools.count(0, 20)
    monkeypatch.setattr(child, "time", SimpleNamespace(monotonic=clock))
    with pytest.raises(fleetward.StageTimeoutError) as raised:
        pipeline.stage(work, process=True, timeout_s=60, retries=0)()
    assert raised.value.stopped
    wait_until(lambda: all(map(is_gone, (tmp_path / "pids").read_text().split())))


@pytest.mark.integration
def test_a_child_that_is_killed_is_retried_and_the_callers_own_classes_come_back(
    pipeline, tmp_path
):
    class Answer:
        def unit(self):
            return "m"

    def work():
        if not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return Answer(), bytes(5_000_000)

    method = Answer.unit
    answer, bulk = pipeline.stage(work, process=True)()
    assert type(answer) is Answer and Answer.unit is method and len(bulk) == 5_000_000
    [killed] = [t for t in pipeline.history() if t.state == "killed"]
    assert "signal 9" in killed.result


@pytest.mark.integration
def test_a_childs_exception_keeps_its_class_text_attributes_and_traceback(pipeline):
    class RefusedError(Exception):
        def __init__(self, status, *, lock):
            super().__init__(f"status {status}")
            self.status, self.lock = status, lock

    def work():
        raise RefusedError(429, lock=threading.Lock())

    with pytest.raises(RefusedError, match=r"^status 429$") as raised:
        pipeline.stage(work, process=True)()
    assert raised.value.status == 429 and "in work" in str(raised.value.__cause__)


@pytest.mark.integration
def test_an_exception_whose_argument_cannot_cross_is_still_that_exception(pipeline):
    def work():
        raise ConnectionError("lost", threading.Lock())

    with pytest.raises(ConnectionError, match=r"lost.*lock object"):
        pipeline.stage(work, process=True, retries=0)()


@pytest.mark.integration
def test_what_cannot_cross_between_processes_is_named(pipeline):
    with pytest.raises(fleetward.StageError, match=r"cannot be sent to a child process.*lock"):
        pipeline.stage(print, process=True)(threading.Lock())
    with pytest.raises(fleetward.StageError, match=r"result cannot leave its child process.*lock"):
        pipeline.stage(lambda: threading.Lock(), process=True)()


@pytest.mark.integration
def test_a_stage_in_a_child_may_call_another(pipeline):
    inner = pipeline.stage(abs)
    pipeline.run(abs, -1)
    assert pipeline.stage(lambda: inner(-2), name="outer", process=True)() == 2
    assert {t.run_id for t in pipeline.history()} == {pipeline.run_id}
    again = fleetward.Pipeline(pipeline.name, resume=True)
    assert again.run(abs, -1) == 1 and states(again)[-1] == "skipped"


@pytest.mark.integration
def test_a_child_that_imports_the_pipeline_anew_joins_its_run(tmp_path, monkeypatch):
    (tmp_path / "nested_stages.py").write_text(
        "import fleetward\n"
        "pipeline = fleetward.Pipeline('nested')\n"
        "@pipeline.stage(process=True)\n"
        "def outer(): return pipeline.run(abs, -2)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("nested_stages")
    assert module.outer() == 2
    assert {t.run_id for t in module.pipeline.history()} == {module.pipeline.run_id}


@pytest.mark.integration
def test_a_child_does_not_outlive_a_pipeline_that_is_killed(tmp_path):
    (tmp_path / "slow.py").write_text(
        "import os, threading, time, fleetward\n"
        "lock = threading.Lock()\n"
        "@fleetward.Pipeline('p').stage(process=True)\n"
        "def work():\n"
        "    with lock:\n"
        "        print(os.getpid(), flush=True); time.sleep(600)\n"
    )
    command = [sys.executable, "-c", "import slow; slow.work()"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as parent:
        pid = int(parent.stdout.readline())
        assert fleetward.Pipeline("p").health()["work"].running == 1
        parent.kill()
    wait_until(lambda: is_gone(pid))
    health = fleetward.Pipeline("p").health()["work"]
    assert (health.running, health.last_state, health.health) == (0, "interrupted", "degraded")
    assert "process ended" in health.last_error
