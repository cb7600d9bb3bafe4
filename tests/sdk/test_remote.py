"""Agents that share no folder with the daemon, and have only its address and a token."""

import json
import os
import subprocess
import time
from http import HTTPStatus

import pytest
import tomli_w

import fleetward
from fleetward_core.http_client import JSON_CONTENT, HttpClient
from fleetward_core.tokens import TokenScope, instance_token, pattern_token
from fleetward_sdk.connection import Connection
from fleetward_supervisor.actuators.sdk_transport import Registration
from tests.support import wait_until
from tests.support.daemon import COMMAND, rows
from tests.support.namespaces import ADDRESSES, two_hosts
from tests.support.project import entry, write_tasks
from tests.support.sdk import QUIET, events_of, shared_daemon
from tests.support.servers import certificate, free_ports

pytestmark = pytest.mark.integration

HOST = "127.0.0.2"


def run_with(variables, command, folder):
    """The agent's home is empty, and has to stay so."""
    (own := folder / "agent").mkdir(exist_ok=True)
    environment = {"PATH": os.environ["PATH"], "HOME": str(own)} | variables
    ran = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=150)
    assert ran.returncode == 0, ran.stderr
    assert not list(own.iterdir())
    return ran.stdout, ran.stderr.splitlines()


def test_a_looping_agent_on_another_host_is_stopped_through_its_handler(home, tmp_path, program):
    write_tasks(tmp_path, entry("t-1", "ready", "none", title="Find the answer"))
    tls = certificate(tmp_path, ADDRESSES[0])
    settings = {"tick_s": 0.3, "tmux": False, "dashboard": False}
    settings["receive"] = {"host": ADDRESSES[0]} | {key: str(file) for key, file in tls.items()}
    settings["board"] = {"project": str(tmp_path)}
    home.create()
    home.config.write_text(tomli_w.dumps(settings))
    variables = {
        "FLEETWARD_URL": f"https://{ADDRESSES[0]}:4318",
        "FLEETWARD_TOKEN": fleetward.instance_token("worker-*", pattern=True),
        "FLEETWARD_CA_FILE": str(tls["tls_cert"]),
    }
    with (
        two_hosts() as (hub, far),
        subprocess.Popen(
            [*hub, *COMMAND, "up", "--mode=auto"], stdout=subprocess.PIPE, text=True
        ) as daemon,
    ):

        def confirmed():
            listed = subprocess.check_output([*hub, *COMMAND, "incidents", "--json"])
            return [
                (incident["instance"], incident["kind"])
                for incident in json.loads(listed)
                if any(step["status"] == "confirmed" for step in incident["decisions"])
            ]

        try:
            assert "is up" in daemon.stdout.readline()
            out, errors = run_with(variables, [*far, *program("looping_worker.py")], tmp_path)
            assert wait_until(confirmed) == [("worker-1", "loop")]
        finally:
            daemon.terminate()
    seen = json.loads(out)
    assert (seen["task"], seen["to"], errors) == (["t-1", "completed"], "worker-1", [])
    assert "repeating" in seen["told"]


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    """Yields a daemon's secret, its client, and the variables that reach it over TLS."""
    tls = certificate(tmp_path_factory.mktemp("tls"), HOST)
    with shared_daemon(receive={"host": HOST, **tls}, **QUIET) as (home, client):
        url = f"https://{HOST}:{client.port}"
        yield (
            home.token(),
            client,
            {"FLEETWARD_URL": url, "FLEETWARD_CA_FILE": str(tls["tls_cert"])},
        )


@pytest.mark.parametrize(
    ("make", "opens", "own"), [(instance_token, "solo", "solo"), (pattern_token, "a-*", "a-1")]
)
def test_a_token_reports_for_its_own_names_alone(hub, program, tmp_path, make, opens, own):
    secret, client, variables = hub
    variables = variables | {"FLEETWARD_TOKEN": make(secret, opens)}
    command = [*program("reporting_worker.py"), own, "other"]
    out, [warning] = run_with(variables, command, tmp_path)
    assert out == "False\n"
    assert "cannot speak for 'other'" in warning or "refuses the token" in warning
    assert events_of(client, own, "kind, origin").count(("tool_call", "bound")) == 2
    assert events_of(client, "other") == []


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"FLEETWARD_TOKEN": "wröng"}, "refuses the token: FLEETWARD_TOKEN must be"),
        ({"FLEETWARD_TOKEN": ""}, "FLEETWARD_URL is set, but not FLEETWARD_TOKEN"),
        ({"FLEETWARD_URL": "https://127.0.0.2:{closed}"}, "(FLEETWARD_URL): Connection refused"),
        ({"FLEETWARD_URL": "hub:4318"}, "FLEETWARD_URL must be a base URL"),
        ({"FLEETWARD_CA_FILE": ""}, "for a private one, set FLEETWARD_CA_FILE"),
    ],
)
def test_a_mistake_gets_one_warning_that_names_it(hub, program, tmp_path, change, cause):
    secret, _, variables = hub
    [closed] = free_ports(1)
    variables = variables | {"FLEETWARD_TOKEN": pattern_token(secret, "m-*")}
    variables |= {name: value.format(closed=closed) for name, value in change.items()}
    out, [warning] = run_with(variables, [*program("reporting_worker.py"), "m-1", "m-2"], tmp_path)
    assert out == "False\n"
    assert cause in warning


def post(hub, token, path, body):
    variables = hub[2]
    http = HttpClient(variables["FLEETWARD_URL"], 30, ca_file=variables["FLEETWARD_CA_FILE"])
    headers = JSON_CONTENT | {"Authorization": f"Bearer {token}"}
    return http.request("POST", path, json.dumps(body).encode(), headers).status


def test_other_hosts_reach_only_a_workers_routes(hub):
    secret = hub[0]
    token = pattern_token(secret, "a-*")
    widened = f"{pattern_token('guess', '*')[:-64]}{token[-64:]}"
    assert post(hub, token, "/api/v1/own/tasks/list", {}) == HTTPStatus.OK
    assert post(hub, token, "/api/v1/own/tasks/claim", {"instance": "b"}) == HTTPStatus.BAD_REQUEST
    for path in ("/api/v1/steer", "/api/v1/events", "/api/v1/tasks/report", "/v1/logs"):
        assert post(hub, token, path, {}) == HTTPStatus.FORBIDDEN
    for refused in (secret, widened):
        for path in ("/api/v1/own/tasks/list", "/v1/traces"):
            assert post(hub, refused, path, {}) == HTTPStatus.UNAUTHORIZED
    assert post(hub, secret, "/api/v1/steer", {}) == HTTPStatus.UNAUTHORIZED


def test_a_token_cannot_name_another_instance_through_a_conversation(hub):
    secret, client, _ = hub
    token = pattern_token(secret, "c-*")

    def pairs(values):
        return [{"key": key, "value": {"stringValue": value}} for key, value in values.items()]

    def export(number, resource):
        values = {"gen_ai.operation.name": "execute_tool", "gen_ai.conversation.id": "theirs"}
        span = {"traceId": f"{number:032x}", "spanId": f"{number:016x}", "name": "execute_tool"}
        span |= dict.fromkeys(("startTimeUnixNano", "endTimeUnixNano"), time.time_ns())
        spans = [{"spans": [span | {"attributes": pairs(values)}]}]
        return {
            "resourceSpans": [{"resource": {"attributes": pairs(resource)}, "scopeSpans": spans}]
        }

    own = {"fleetward.instance": "c-1", "fleetward.binding": token, "fleetward.client": "another"}
    assert post(hub, token, "/v1/traces", export(1, {})) == HTTPStatus.FORBIDDEN
    assert post(hub, token, "/v1/traces", export(2, own)) == HTTPStatus.OK
    local = HttpClient(f"http://127.0.0.1:{client.port}", 30)
    local.request("POST", "/v1/traces", json.dumps(export(3, {})).encode(), JSON_CONTENT)
    calls = "kind = 'tool_call' AND conversation = 'theirs'"
    assert rows(client, f"SELECT instance, origin FROM events WHERE {calls} ORDER BY seq") == [
        {"instance": "c-1", "origin": "bound"},
        {"instance": "theirs", "origin": "unbound"},
    ]


def test_handlers_get_no_command_beyond_their_tokens_pattern():
    within = TokenScope("w-?", is_pattern=True)
    registration = Registration(listener="", patterns=("w-*",), within=within, kinds=frozenset())
    saved = Registration.model_validate_json(registration.model_dump_json())
    assert [saved.covers(name) for name in ("w-1", "w-10")] == [True, False]


def test_the_homes_token_is_never_sent_to_the_address(home, monkeypatch):
    home.token()
    monkeypatch.setenv("FLEETWARD_URL", f"https://{HOST}:1")
    with pytest.raises(fleetward.FleetwardError, match="but not FLEETWARD_TOKEN"):
        Connection(home).call("own/tasks/list", {})
    with pytest.raises(fleetward.FleetwardError, match="only on the daemon's machine"):
        fleetward.subscribe().get(0)
