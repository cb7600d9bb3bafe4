"""A condition that can pass is a 503. A bug of ours is a 500, and its traceback is logged."""

import time

import duckdb
import grpc
import pytest

from fleetward.api.routes.hosts import HostRoutes
from fleetward.federation import protocol
from fleetward_core.tokens import host_token
from fleetward_store.database import StoreUnavailableError
from fleetward_store.writer import Writer
from tests.support import otlp, wait_until
from tests.support.daemon import in_process
from tests.support.intake import LOGS_EXPORT, receiving

pytestmark = pytest.mark.integration

TRANSIENT = [
    OSError("No space left on device"),
    duckdb.IOException("No space left on device"),
    duckdb.TransactionException("Failed to commit"),
    duckdb.FatalException("database has been invalidated"),
    StoreUnavailableError("the store is closed"),
]
BUGS = [KeyError("private"), duckdb.BinderException("private")]


def raising(error):
    def fail(*_):
        raise error

    return fail


def logged(caplog):
    return [record.exc_info[1] for record in caplog.records if record.exc_info]


def test_otlp_tells_a_bug_from_a_passing_condition(home, monkeypatch, caplog):
    request = otlp.traces(otlp.tool_span())
    with receiving(home) as served, grpc.insecure_channel(f"127.0.0.1:{served.grpc_port}") as rpc:

        def answers(error):
            with monkeypatch.context() as patch, pytest.raises(grpc.RpcError) as refusal:
                patch.setattr(Writer, "write", raising(error))
                response = otlp.send(served.port, "/v1/traces", request)
                rpc.unary_unary(LOGS_EXPORT)(b"", timeout=60)
            assert "private" not in f"{response.content} {refusal.value.details()}"
            return response.status, response.getheader("Retry-After"), refusal.value.code().name

        assert {answers(error) for error in TRANSIENT} == {(503, "1", "UNAVAILABLE")}
        assert logged(caplog) == []
        assert {answers(error) for error in BUGS} == {(500, None, "INTERNAL")}
        assert logged(caplog) == [BUGS[0], BUGS[0], BUGS[1], BUGS[1]]
        assert otlp.send(served.port, "/v1/traces", request).status == 200


def test_the_hosts_routes_tell_a_bug_from_a_passing_condition(home, monkeypatch, caplog):
    with in_process(home, time.time) as (daemon, _):
        token = host_token(home.token(), "east")
        headers = {protocol.HOST_HEADER: "east", "Authorization": f"Bearer {token}"}

        def answer(error):
            monkeypatch.setattr(HostRoutes, "_store", raising(error))
            response = otlp.send(daemon.port, f"{protocol.ROUTES}/logs", b"", **headers)
            return response.status, b"a bug in fleetward" in response.content

        assert {answer(error) for error in TRANSIENT} == {(503, False)}
        assert {answer(error) for error in BUGS} == {(500, True)}
        wait_until(lambda: logged(caplog) == BUGS)
