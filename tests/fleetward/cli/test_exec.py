"""`fleetward exec`, with plain programs and a stand-in for a headless client."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from fleetward_collector.clients import profile_named
from fleetward_core.home import EXEC_HOME_VARIABLE
from fleetward_models.forests.registry import ModelRegistry
from fleetward_terminal.invocation import headless_options
from tests.support.daemon import COMMAND

SUPPORT = Path(__file__).parents[2] / "support"
SETTINGS = """tick_s = 0.2
pane_poll_s = 0.1
act = { budget = 1, keep_awake = false }
"""


@pytest.fixture
def start(tmp_path, home):
    """Starts `exec` in a folder of its own, which is the agent's HOME too."""
    home.create()
    home.config.write_text(SETTINGS)
    program = (SUPPORT / "fake_headless_program.py").read_text()
    (tmp_path / "claude").write_text(f"#!{sys.executable}\n{program}")
    (tmp_path / "claude").chmod(0o755)
    shutil.copy(SUPPORT / "fake_transcript.py", tmp_path)
    started = []

    def start(name, *arguments, **variables):
        (folder := tmp_path / name).mkdir()
        process = subprocess.Popen(
            [*COMMAND, "exec", *arguments],
            cwd=folder,
            env=os.environ | {"HOME": str(folder)} | variables,
            start_new_session=True,
            **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
        )
        started.append(process)
        return process

    yield start
    for process in started:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.communicate()


def ended(process, given=b""):
    output, errors = process.communicate(given, timeout=120)
    return process.returncode, output, errors


@pytest.mark.integration
def test_streams_statuses_and_signals_pass_through(start, home, tmp_path, monkeypatch):
    home.prices.write_text("# mine\n")
    ModelRegistry.of(home).use("shipped")
    for name in ("KMP_DUPLICATE_LIB_OK", "_RJEM_MALLOC_CONF"):  # our libraries set these
        monkeypatch.delenv(name, raising=False)
    noted = f"env > seen; cat ${EXEC_HOME_VARIABLE}/prices.toml ${EXEC_HOME_VARIABLE}/*/in-use"
    plain = start("plain", "sh", "-c", f"{noted} > shared; cat; printf oops >&2; exit 7")
    killed = start("killed", "sh", "-c", "echo up; exec sleep 300")
    unchecked = start("unchecked", "--until", "false", "true")
    assert ended(plain, b"\xff\x00 raw\r\n") == (7, b"\xff\x00 raw\r\n", b"oops")
    assert not re.search("KMP_DUP|_RJEM_", (tmp_path / "plain/seen").read_text())
    assert (tmp_path / "plain/shared").read_text() == "# mine\nshipped"
    assert home.prices.exists() and (home.models / "in-use").exists()
    assert killed.stdout.readline() == b"up\n"
    killed.terminate()
    assert ended(killed) == (-signal.SIGTERM, b"", b"")
    status, _, errors = ended(unchecked)
    assert status == 124 and b"its check ended with status 1" in errors


@pytest.mark.integration
def test_an_agent_is_resumed_within_its_budget_and_then_given_up_on(start, tmp_path):
    claude = ["../claude", "-p", "--model", "opus"]
    impatient = {"FLEETWARD_DETECT__STUCK_S": "2"}
    once = start("once", *claude, "hang once", **impatient)
    always = start("always", *claude, "hang always", FLEETWARD_ACT__COOL_DOWN_S="1", **impatient)
    early = start("early", "--until", "test -e done", *claude, "stop early")
    assert ended(once)[:2] == (0, b"resumed\n")
    first, second = map(json.loads, (tmp_path / "once/launches").read_text().splitlines())
    assert second[:5] == [first[0], "--model", "opus", "--print", "--resume"]
    assert second[-1].startswith("[fleetward] Nothing has happened")

    status, _, errors = ended(always)
    said = [line.split()[1] for line in errors.decode().splitlines()]
    assert (status, said) == (124, ["stuck:", "interrupt", "terminate", "gave"])
    tool = int((tmp_path / "always/tool").read_text())
    assert not psutil.pid_exists(tool) or psutil.Process(tool).status() == psutil.STATUS_ZOMBIE
    assert ended(early)[:2] == (0, b"first\nresumed\n")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["no-such-agent"], "no such program"), (["--name", "a b", "true"], "cannot be a name")],
)
def test_a_wrong_command_is_refused_before_anything_starts(cli, arguments, cause):
    status, _, [error] = cli("exec", *arguments)
    assert status == 1 and cause in error


@pytest.mark.parametrize(
    ("client", "given", "kept"),
    [
        ("claude", "-p fix --output-format json --resume old", "--output-format json"),
        ("claude", "-p --max-budget-usd 5 fix", None),
        ("claude", "-p --unheard-of fix", None),
        ("codex", "-m big exec --json -o out -i a.png -- exec", "-m big exec --json -o out"),
        ("codex", "exec resume --last -", "exec"),
        ("codex", "exec --ephemeral fix", None),
        ("gemini", "-y -p fix -o json", "-y -o json"),
    ],
)
def test_a_resume_keeps_the_options_and_never_the_prompt(client, given, kept):
    assert headless_options(given.split(), profile_named(client)) == (kept and kept.split())
