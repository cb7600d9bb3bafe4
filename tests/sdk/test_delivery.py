"""A command on its way to a handler, when the handler or the daemon fails it."""

import asyncio
import queue
import threading
from contextlib import ExitStack

import pytest

import fleetward
from fleetward_core.commands import Command, CommandKind
from fleetward_supervisor.actuators.handlers import delivery_from_reply
from fleetward_supervisor.actuators.sdk_transport import Registration, SdkTransport
from tests.support import wait_until
from tests.support.sdk import HASTY, daemon_for, first_step


@pytest.mark.integration
def test_a_command_outlives_the_daemon_and_is_carried_out_once(home):
    release, called = threading.Event(), queue.Queue()

    def slow(command):
        called.put(command)
        release.wait(60)
        return "at last"

    with ExitStack() as program:
        with daemon_for(home, mode="auto", detect=HASTY):
            program.enter_context(fleetward.Handlers("agent", interrupt=slow))
            wait_until((home.path / "handlers.json").exists)
            program.enter_context(program.enter_context(fleetward.Instance("agent")).turn())
            called.get(timeout=60)
        release.set()  # its answer finds no daemon
        with daemon_for(home, mode="auto", detect=HASTY, tick_s=0.5) as client:
            step = first_step(client, "agent", "confirmed", "unconfirmed")
    assert step["result"] == "its handler did it: at last"
    assert called.empty()


def test_a_handler_that_never_answers_is_given_up_on(tmp_path):
    registration = Registration(listener="mute", names=("agent",), kinds={CommandKind.PAUSE})
    command = Command(id="1", kind="pause", instance="agent", incident=1, reason="", issued_at=0)
    transport = SdkTransport(tmp_path / "handlers.json", 1)

    async def deliver_to_a_poll():
        return await asyncio.gather(
            transport.mailbox.poll("mute", 60, asyncio.Event().wait),
            asyncio.to_thread(transport.deliver, command),
        )

    with transport.listening(registration):
        fetched, delivery = asyncio.run(deliver_to_a_poll())
    assert (delivery.status, delivery.result) == (
        "unconfirmed",
        "its handler did not answer in 1 s",
    )
    assert fetched == [command] and not transport.answer("mute", "1", True, "too late")


def test_a_handlers_answer_is_redacted_before_a_notice_can_quote_it():
    assert delivery_from_reply("it", False, "token=hunter2").result == "it failed: token=[redacted]"


def test_handlers_start_once_and_say_so_when_they_are_closed():
    with fleetward.Handlers("agent", message=print).start() as handlers:
        pass
    with pytest.raises(fleetward.FleetwardError, match="are closed"):
        handlers.start()
