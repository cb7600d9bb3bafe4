"""The SDK needs nothing else of fleetward. `make test-sdk` runs this with only it installed."""

import subprocess

import pytest

import fleetward
import fleetward_sdk
from tests.support.sdk import QUIET, daemon_for, events_of


@pytest.mark.integration
def test_stages_and_traces_work_with_no_heavy_library(home, program):
    with daemon_for(home, **QUIET) as client:
        ran = subprocess.run(program("every_part.py"), capture_output=True, text=True, timeout=120)
        assert (ran.returncode, ran.stderr) == (0, "")
        assert ran.stdout == 'ValueError: password = "[redacted]"\n'
        assert ("tool_call", "traced", "bound") in events_of(client, "alone", "kind, name, origin")


@pytest.mark.integration
def test_a_guard_with_no_daemon_imports_no_heavy_library(program):
    ran = subprocess.run(program("guarded.py"), capture_output=True, text=True, timeout=120)
    assert (ran.stdout, ran.stderr) == ("stopped at call 6, with []\n", "")


def test_fleetward_has_each_of_the_sdks_names():
    for name in fleetward_sdk.__all__:
        assert name in fleetward.__all__
        assert getattr(fleetward, name) is getattr(fleetward_sdk, name)
