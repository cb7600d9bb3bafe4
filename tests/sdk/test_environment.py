"""OpenTelemetry's variables take nothing from an instance or a stage without a word."""

import os
import subprocess
import sys

import pytest

from tests.support.daemon import rows
from tests.support.sdk import daemon_for

pytestmark = pytest.mark.integration

PROGRAM = """
import fleetward
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from fleetward_sdk.stages.spans import AttemptSpans
from fleetward_core.home import Home
trace.set_tracer_provider(TracerProvider())
AttemptSpans(Home.locate(), "nightly", "run-1").interrupted("compile", 0, "run-0", 1.7e9)
with fleetward.Instance("worker") as agent:
    agent.checkpoint("progress", "halfway there")
agent.flush(30)
"""


def run(**variables):
    command = [sys.executable, "-c", PROGRAM]
    return subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, check=True
    )


def test_limits_cut_no_attribute(home):
    with daemon_for(home) as client:
        run(OTEL_ATTRIBUTE_COUNT_LIMIT="1", OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT="2")
        stored = str(rows(client, "SELECT attributes FROM spans"))
    for value in ("halfway there", "progress", "nightly", "compile", "run-0", "interrupted"):
        assert value in stored


def test_a_disabled_sdk_is_told_of_once():
    assert run(OTEL_SDK_DISABLED="true").stderr.count("OTEL_SDK_DISABLED is true") == 1
