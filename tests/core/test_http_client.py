"""The shared HTTP client, against real servers on loopback."""

from contextlib import closing

import pytest

from fleetward_core.http_client import HttpClient, NoResponseError
from tests.support.http_server import http_server
from tests.support.servers import certificate, free_ports

pytestmark = pytest.mark.integration


@pytest.fixture
def server():
    with http_server() as running:
        yield running


@pytest.fixture
def proxy(monkeypatch):
    with http_server() as running:
        for name in ("http_proxy", "https_proxy"):
            monkeypatch.setenv(name, running.url.replace("//", "//me:p%40ss@"))
        monkeypatch.setenv("no_proxy", "intranet.invalid")
        yield running


@pytest.mark.parametrize(
    ("base", "path", "target"),
    [("", "", "/"), ("/hook/?key=1#part", "", "/hook/?key=1"), ("/otel/", "/v1", "/otel/v1")],
)
def test_a_path_is_added_to_the_base_url(server, base, path, target):
    HttpClient(server.url + base, 60).request("POST", path, b"hello")
    assert [(each.path, each.body) for each in server.requests] == [(target, b"hello")]


def test_a_redirect_is_returned_and_not_followed(server):
    server.statuses, server.headers = [307], {"Location": "/moved"}
    assert HttpClient(server.url, 60).request("POST").status == 307
    assert len(server.requests) == 1


@pytest.mark.parametrize(("given", "seconds"), [("7", 7), ("Fri, 01 Jan 2100 00:00:00 GMT", 0)])
def test_retry_after_is_read_as_seconds(server, given, seconds):
    server.headers = {"Retry-After": given}
    assert HttpClient(server.url, 60).request("POST").retry_after_s == seconds


@pytest.mark.parametrize("use_proxy", [False, True])
def test_loopback_is_never_sent_to_a_proxy(server, proxy, use_proxy):
    HttpClient(server.url, 60, use_proxy=use_proxy).request("POST")
    assert (len(server.requests), proxy.requests) == (1, [])


def test_another_host_is_reached_through_the_proxy_on_request(proxy):
    HttpClient("http://chat.invalid/hook", 60, use_proxy=True).request("POST")
    [request] = proxy.requests
    assert (request.path, request.headers["Host"]) == ("http://chat.invalid/hook", "chat.invalid")
    assert request.headers["Proxy-Authorization"] == "Basic bWU6cEBzcw=="


def test_https_goes_through_a_tunnel_that_hides_the_path_and_the_login(proxy):
    proxy.statuses = [403]
    with pytest.raises(NoResponseError, match="403"):
        HttpClient("https://a:b@chat.invalid/secret", 60, use_proxy=True).request("POST")
    [request] = proxy.requests
    assert (request.path, request.headers["Authorization"]) == ("chat.invalid:443", None)
    assert request.headers["Proxy-Authorization"] == "Basic bWU6cEBzcw=="


def test_a_private_certificate_is_refused_until_it_is_trusted(tmp_path, monkeypatch):
    with http_server(files := certificate(tmp_path, "127.0.0.1")) as server:
        with pytest.raises(NoResponseError, match="set SSL_CERT_FILE"):
            HttpClient(server.url, 60).request("POST")
        monkeypatch.setenv("SSL_CERT_FILE", str(files["tls_cert"]))
        assert HttpClient(server.url, 60).request("POST").status == 200


def test_a_long_response_is_cut_off_and_does_not_spoil_the_next(server):
    server.content = b"0123456789"
    with closing(HttpClient(server.url, 60, max_response_bytes=4, keep_alive=True)) as client:
        assert [client.request("POST").content for _ in range(2)] == [b"0123"] * 2


@pytest.mark.parametrize(("hangs_up", "connections"), [(False, 1), (True, 3)])
def test_keep_alive_reuses_a_connection_and_replaces_a_closed_one(server, hangs_up, connections):
    server.hangs_up = hangs_up
    with closing(HttpClient(server.url, 60, keep_alive=True)) as client:
        assert [client.request("POST").status for _ in range(3)] == [200] * 3
    assert len({request.port for request in server.requests}) == connections


def test_a_refused_connection_is_an_error_that_does_not_quote_the_url():
    [port] = free_ports(1)
    with pytest.raises(NoResponseError, match=r"^Connection refused$") as raised:
        HttpClient(f"http://127.0.0.1:{port}/secret", 60).request("POST")
    assert not raised.value.is_timeout


def test_a_server_that_does_not_answer_times_out(server):
    server.answering.clear()
    with pytest.raises(NoResponseError) as raised:
        HttpClient(server.url, 60).request("POST", timeout_s=0.05)
    assert raised.value.is_timeout


def test_the_caller_can_abort_the_wait_for_a_response(server):
    server.answering.clear()
    with pytest.raises(ZeroDivisionError):
        HttpClient(server.url, 60).request("POST", while_waiting=lambda: 1 / 0)
