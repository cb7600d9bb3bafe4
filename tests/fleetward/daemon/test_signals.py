"""Ctrl-C in a real terminal, and signals that reach another thread than the main one."""

import os
import shutil
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from fleetward_core.client import DaemonClient
from tests.support import wait_until
from tests.support.daemon import ANY_PORTS, COMMAND
from tests.support.terminal import CTRL_C, CTRL_S, in_terminal

pytestmark = pytest.mark.integration

UP = [*COMMAND, "up", *ANY_PORTS, "--no-tmux", "--no-dashboard"]


def interrupt(terminal):
    terminal.press(CTRL_C)
    status = terminal.exit_status()
    assert "Traceback" not in terminal.text() and "fleetward:" not in terminal.text()
    return status


def test_ctrl_c_stops_up_and_the_commands_that_follow_it(home):
    with in_terminal(*UP) as up:
        up.wait_for("Ctrl-C")
        with in_terminal(*COMMAND, "status", "--watch") as watch:
            watch.wait_for("0 instances")
            assert interrupt(watch) == 130
        with in_terminal(*COMMAND, "events") as events:
            wait_until(psutil.Process(events.process.pid).net_connections)
            assert interrupt(events) == 130
        up.press(CTRL_C)
        assert up.exit_status() == 0
        assert "Traceback" not in up.text()
    assert DaemonClient.find(home) is None


def test_ctrl_c_stops_up_while_it_starts(home):
    with in_terminal(*UP) as up:
        wait_until(lambda: DaemonClient.find(home), every_s=0.01)  # before the slow imports
        assert interrupt(up) == 0
    assert DaemonClient.find(home) is None


def test_up_serves_and_stops_while_ctrl_s_holds_its_greeting(home):
    with in_terminal(*UP) as up:
        up.press(CTRL_S)
        client = wait_until(lambda: DaemonClient.find(home))
        assert client.status() == []
        up.process.terminate()
        assert (up.exit_status(), up.text()) == (0, "")


@pytest.mark.parametrize(
    ("command", "when"),
    [(["demo", "--no-dashboard"], "In another terminal"), (["dashboard"], "Ctrl-C")],
)
def test_ctrl_c_stops_the_other_serving_commands(command, when):
    if command[0] == "demo" and not shutil.which("tmux"):
        pytest.skip("tmux is not installed")
    with in_terminal(*COMMAND, *command) as terminal:
        terminal.wait_for(when)
        terminal.press(CTRL_C)
        assert terminal.exit_status() == 0
        assert "Traceback" not in terminal.text()


def test_ctrl_c_stops_a_replay_that_waits_for_its_input(tmp_path):
    os.mkfifo(fifo := tmp_path / "run.jsonl")

    def open_once_it_is_read():
        with suppress(OSError):
            return os.fdopen(os.open(fifo, os.O_WRONLY | os.O_NONBLOCK), "wb")

    with in_terminal(*COMMAND, "replay", fifo) as replay, wait_until(open_once_it_is_read):
        assert interrupt(replay) == 130


def test_ctrl_c_in_a_query_is_no_fault():
    # Without its time limit, only Ctrl-C can end it.
    program = """if True:
        from fleetward.__main__ import main
        from fleetward_store.user_query import run_query

        run_query.__defaults__ = (1e9,)
        main()"""
    endless = "SELECT sum(hash(range)) FROM range(1e13::BIGINT)"
    with in_terminal(sys.executable, "-c", program, "query", endless) as sql:
        process = psutil.Process(sql.process.pid)
        wait_until(lambda: process.cpu_times().user > 1.5)  # past the imports
        assert interrupt(sql) == 130


def test_sigterm_stops_a_command_when_another_thread_takes_it():
    """Any thread may take it, and one that is starting a thread often does."""
    program = """if True:
        import signal, sys, threading, time
        from fleetward.daemon.signals import stop_request

        def take_signal():
            while sys._current_frames()[threading.main_thread().ident].f_code.co_name != "wait":
                time.sleep(0.01)
            signal.pthread_kill(threading.get_ident(), signal.SIGTERM)

        stopping = stop_request()
        threading.Timer(0.1, take_signal).start()
        stopping.wait()"""
    assert subprocess.run([sys.executable, "-c", program], timeout=60).returncode == 0


def test_a_second_ctrl_c_ends_a_stop_that_hangs():
    program = """if True:
        import threading, time
        from fleetward.daemon.signals import stop_request

        stopping = stop_request()
        threading.Thread(target=threading.Event().wait).start()
        print("serving")
        stopping.wait()
        time.sleep(1.1)  # or the next Ctrl-C would count as the same press
        print("stopping")
        threading.Event().wait()"""
    with in_terminal(sys.executable, "-c", program) as terminal:
        terminal.wait_for("serving")
        terminal.press(CTRL_C)
        terminal.wait_for("stopping")
        terminal.press(CTRL_C)
        terminal.wait_for("Interrupt")
        assert terminal.exit_status() == 130
