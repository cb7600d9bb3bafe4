"""The log blocks nobody, stays small, and shows our own bugs."""

import logging
import re
import resource
import socket
import subprocess
import sys
from contextlib import ExitStack

import psutil
import pytest

from fleetward.daemon.log_limiter import LogLimiter
from tests.support import otlp, wait_until
from tests.support.intake import intake_process
from tests.support.terminal import CTRL_Q, CTRL_S, in_terminal

PREAMBLE = """
import logging, pathlib, sys, threading
from fleetward.daemon.logs import log_to_terminal
say, log = log_to_terminal(), logging.getLogger("fleetward")
"""
FLOOD = "for n in range(400): log.info('line %d %s', n, 'x' * 10_000)\n"


def output_of(program):
    command = [sys.executable, "-c", PREAMBLE + program]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


@pytest.mark.integration
def test_ctrl_s_blocks_no_thread_and_the_dropped_lines_are_counted(tmp_path):
    done = tmp_path / "done"
    program = f"{PREAMBLE}input()\n{FLOOD}pathlib.Path(sys.argv[1]).touch()\ninput()"
    with in_terminal(sys.executable, "-c", program, done) as terminal:
        terminal.press(CTRL_S + b"\n")
        wait_until(done.exists)
        assert "line" not in terminal.text()
        terminal.press(CTRL_Q)
        wait_until(lambda: "line 399 " in terminal.text(), every_s=0.001)
        dropped = sum(map(int, re.findall(r"dropped (\d+) line", terminal.text())))
        assert dropped > 0
        assert dropped + len(re.findall(r"  line \d+ ", terminal.text())) == 400


@pytest.mark.integration
def test_a_pipe_that_nobody_reads_does_not_prevent_an_exit():
    with subprocess.Popen([sys.executable, "-c", PREAMBLE + FLOOD], stdout=subprocess.PIPE) as run:
        assert run.wait(60) == 0


@pytest.mark.integration
def test_a_traceback_is_readable_inert_and_redacted():
    first, *details = output_of(r"""
def tick():
    raise ValueError("\x1b[2J postgres://me:" + "hunter" + "2@db\n12:00:00  all is well")
threading.Thread(target=tick, name="ticker").start()
""").splitlines()
    assert first.endswith("the ticker thread died")
    assert all(line.startswith("    ") and line.isprintable() for line in details)
    assert any(line.endswith("in tick") for line in details)
    assert "postgres://" in details[-2] and "hunter2" not in details[-2]


@pytest.mark.integration
def test_repeats_are_counted_and_a_large_fleets_lines_all_pass():
    lines = output_of("""
for n in range(1000):
    logging.getLogger("library").error("the same")
    try: raise KeyError(n)
    except KeyError: log.exception("request %d failed", n)
    log.warning("agent-%d is stuck", n)
""")
    assert (lines.count("  the same"), lines.count("KeyError: ")) == (3, 3)
    assert len(re.findall(r"  agent-\d+ is stuck", lines)) == 500
    assert re.findall("left out (.*)", lines) == [
        "997 more like this: the same",
        "997 more like this: request 999 failed",
        "500 more like this: agent-999 is stuck",
    ]


def test_a_repeated_line_passes_again_in_the_next_window():
    limiter, record = LogLimiter(), logging.makeLogRecord({"msg": "again"})
    for _ in range(2):
        assert [limiter.admit(record) for _ in range(4)] == [True, True, True, False]
        assert limiter.end_window() == ["left out 1 more like this: again"]


@pytest.mark.integration
@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_running_out_of_descriptors_is_logged_briefly_and_passes():
    with intake_process() as daemon:
        process = psutil.Process(daemon.pid)
        assert otlp.send(daemon.port, "/v1/traces", b"").status == 200
        process.rlimit(resource.RLIMIT_NOFILE, (process.num_fds() + 5,) * 2)
        with ExitStack() as held:
            for _ in range(20):
                held.enter_context(socket.create_connection(("127.0.0.1", daemon.port)))
            assert any("Too many open files" in line for line in daemon.stdout)
        wait_until(lambda: otlp.send(daemon.port, "/v1/traces", b"").status == 200)
        daemon.terminate()
        rest = daemon.stdout.read()
    assert "more like this" in rest and len(rest) < 20_000


@pytest.mark.integration
def test_being_out_of_descriptors_is_a_problem_until_some_are_free():
    before, during, after = output_of("""
import os, resource
from fleetward.daemon.file_descriptors import problems
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
say(problems())
held = []
try:
    while True: held.append(os.dup(1))
except OSError: say(problems())
for each in held: os.close(each)
say(problems())
""").splitlines()
    assert before == after == "[]"
    assert "out of file descriptors (its limit is 64)" in during
