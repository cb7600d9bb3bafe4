"""The shared mailbox, polled through a real server on loopback."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

from fleetward.daemon.background import serve_http
from fleetward_core.http_client import HttpClient, NoResponseError
from fleetward_core.mailbox import Mailbox
from tests.support import wait_until

pytestmark = pytest.mark.integration


@pytest.fixture
def served():
    state = SimpleNamespace(recipient="ann", is_over=False, started_polls=0, ended_polls=0)
    state.mailbox = Mailbox(600, lambda _: state.recipient)

    async def answer(request):
        name, wait_s, has = await request.json()
        state.started_polls += 1
        messages = await state.mailbox.poll(
            name, wait_s, request.receive, has=has, until=lambda: state.is_over
        )
        state.ended_polls += 1
        return JSONResponse(messages)

    def poll(name, wait_s=600, has=(), timeout_s=60):
        client = HttpClient(f"http://127.0.0.1:{port}", timeout_s)
        body = json.dumps([name, wait_s, has]).encode()
        return json.loads(client.request("POST", body=body).content)

    def open_poll(name):
        polling = pool.submit(poll, name)
        wait_until(lambda: state.started_polls)
        return polling

    listener = socket.create_server(("127.0.0.1", 0))
    port, app = listener.getsockname()[1], Starlette(routes=[Route("/", answer, methods=["POST"])])
    with listener, serve_http(app, listener), ThreadPoolExecutor() as pool:
        state.poll, state.open_poll = poll, open_poll
        state.send = lambda: pool.submit(state.mailbox.send, "1", "hello")
        yield state
        state.mailbox.close()


def test_a_message_wakes_an_open_poll_and_its_sender_gets_the_reply(served):
    polling, sending = served.open_poll("ann"), served.send()
    assert polling.result(60) == ["hello"]
    assert served.mailbox.reply("ann", "1", "hi")
    assert sending.result(60).reply == "hi"
    assert not served.mailbox.reply("ann", "1", "again")


def test_a_message_is_repeated_until_its_recipient_has_it(served):
    served.send()
    assert served.poll("ann") == served.poll("ann") == ["hello"]
    assert served.poll("ann", wait_s=0, has=["1"]) == []


def test_nobody_else_can_fetch_or_answer_a_message(served):
    served.send()
    assert (served.poll("ann"), served.poll("bob", wait_s=0)) == (["hello"], [])
    assert not served.mailbox.reply("bob", "1", "mine")


def test_a_message_can_be_handed_over_to_another_recipient(served):
    sending = served.send()
    assert served.poll("ann") == ["hello"]
    served.recipient = "bob"
    assert served.poll("bob") == ["hello"]
    assert [served.mailbox.reply(name, "1", name) for name in ("ann", "bob")] == [False, True]
    assert (sending.result(60).reply, sending.result().handovers) == ("bob", 1)


def test_a_message_that_nobody_fetched_in_time_is_not_kept(served):
    served.mailbox = Mailbox(0.01, lambda _: "ann")
    envelope = served.send().result(60)
    assert (envelope.holder, envelope.reply, served.poll("ann", wait_s=0)) == (None, None, [])


def test_a_poll_ends_when_its_condition_holds(served):
    polling = served.open_poll("ann")
    served.is_over = True
    served.mailbox.wake_polls()
    assert polling.result(60) == []


def test_a_poll_ends_when_its_client_disconnects(served):
    with pytest.raises(NoResponseError):
        served.poll("ann", timeout_s=0.2)
    wait_until(lambda: served.ended_polls == 1)


def test_closing_ends_polls_and_sends(served):
    polling, sending = served.open_poll("bob"), served.send()
    served.mailbox.close()
    assert (polling.result(60), sending.result(60).reply) == ([], None)
