"""`up --detach`, `down` and `service`. The service managers are stand-ins that log their calls."""

import os
import plistlib
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from fleetward_core.home import DaemonAddress
from tests.support import wait_until
from tests.support.daemon import ANY_PORTS, fleetward, in_this_process, refusal

pytestmark = pytest.mark.integration


@pytest.fixture
def manager(tmp_path, monkeypatch):
    """Returns the calls so far. PATH holds nothing else, so that no real manager can be reached."""
    folder = tmp_path / 'odd "bin" 100% $x'
    folder.mkdir()
    for name in ("systemctl", "launchctl"):
        script = f'echo {name} "$@" >> {tmp_path}/calls; echo "$FAIL" >&2; test -z "$FAIL"'
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    return (tmp_path / "calls").read_text


def test_a_detached_daemon_runs_until_down(home):
    up = ["up", "--detach", "--no-dashboard", "--no-tmux", "--mode", "observe", *ANY_PORTS]
    try:
        started = fleetward(*up)
        assert started.returncode == 0, started.stderr
        assert "`fleetward down` stops it" in started.stdout and "observe:" in started.stdout
        address = home.daemon()
        assert os.getsid(address.pid) == address.pid
        assert "is up already" in refusal(*up)
        other = os.environ | {"FLEETWARD_HOME": str(home.path.with_name("other"))}
        assert f"{address.port}" in refusal(*up, "--port", address.port, env=other)
    finally:
        stopped = fleetward("down")
    assert "is down" in stopped.stdout and home.daemon() is None
    assert "was not up" in in_this_process(["down"]).stdout


def test_down_signals_no_process_but_the_one_that_holds_the_lock(home):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other, home.daemon_lock():
        home.announce(DaemonAddress(other.pid, 1, None))
        assert "is not the daemon" in in_this_process(["down"]).stderr
    assert other.returncode == 0


def unit_values(text, key):
    """Undoes systemd's quoting."""
    words = (word for line in re.findall(f"^{key}=(.*)", text, re.M) for word in shlex.split(line))
    plain = (word.replace("%%", "%") for word in words)
    return [re.sub(r"\\x(..)", lambda found: chr(int(found[1], 16)), word) for word in plain]


def test_the_unit_starts_the_daemon_with_this_shells_variables(
    home, manager, monkeypatch, tmp_path
):
    config = tmp_path / "my 5% $ettings.toml"
    config.write_text("port = 0\ngrpc_port = 0\ndashboard = false\ntmux = false\n")
    monkeypatch.setenv("SOME_API_KEY", "not for the unit")
    result = in_this_process(["service", "install", "--mode", "auto", "--config", str(config)])
    assert result.returncode == 0, result.stderr
    assert "enable fleetward.service\nsystemctl --user restart fleetward.service" in manager()
    unit = Path.home() / ".config/systemd/user/fleetward.service"
    assert unit.stat().st_mode & 0o077 == 0 and "not for the unit" not in unit.read_text()
    variables = dict(each.split("=", 1) for each in unit_values(unit.read_text(), "Environment"))
    assert variables["PATH"] == os.environ["PATH"]
    command = [word.replace("$$", "$") for word in unit_values(unit.read_text(), "ExecStart")]
    with subprocess.Popen(command, env=variables | {"HOME": os.environ["HOME"]}) as daemon:
        try:
            wait_until(home.daemon)
            assert "is up already" in in_this_process(["service", "install"]).stderr
            in_this_process(["down"])
            assert daemon.wait(60) == 0  # so the manager does not restart it
        finally:
            daemon.terminate()

    monkeypatch.setenv("FAIL", "Failed to connect to bus")
    assert "Failed to connect to bus" in in_this_process(["service", "install"]).stderr
    assert "--mode=auto" in Path(f"{unit}.bak").read_text()
    assert in_this_process(["service", "uninstall"]).returncode == 0
    assert manager().endswith("disable --now fleetward.service\n") and not unit.exists()


def test_on_macos_it_is_a_launchd_agent(home, manager, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    assert in_this_process(["service", "install", "--mode", "auto"]).returncode == 0
    file = Path.home() / "Library/LaunchAgents/local.fleetward.plist"
    job = plistlib.loads(file.read_bytes())
    assert job["ProgramArguments"][-3:] == ["fleetward", "up", "--mode=auto"]
    assert job["EnvironmentVariables"]["FLEETWARD_HOME"] == str(home.path)
    in_this_process(["service", "uninstall"])
    assert [call.split()[1] for call in manager().splitlines()] == ["bootstrap", "bootout"]
    assert not file.exists()
