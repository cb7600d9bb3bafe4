"""What must hold for every actuator and transport. A new one needs a fixture and a name in ALL."""

import json
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import pytest

import fleetward
from fleetward.daemon import wiring
from fleetward_core.incidents import Decision
from fleetward_core.vocabulary import SUPERVISOR_AGENT, Action, DecisionStatus
from fleetward_store.writer import Writer
from fleetward_supervisor.actuators.base import Actuator, Capabilities
from fleetward_supervisor.actuators.handlers import HandlerActuator
from fleetward_supervisor.actuators.panes import PaneActuator
from fleetward_taskboard.live.actuator import BoardActuator
from tests.collector.transcripts.test_following import Fleet
from tests.support import wait_until
from tests.support.board_harness import BoardHarness
from tests.support.fake_client import FakeClient
from tests.support.madrox import FakeMadrox, screen
from tests.support.project import entry
from tests.support.sdk import shared_daemon
from tests.support.supervisor_harness import OPEN

pytestmark = pytest.mark.integration

ALL = ["pane", "sdk", "webhook", "madrox", "board"]
MESSAGE = "[fleetward] Go on"

_ids = count(1)


@dataclass
class Subject:
    actuator: Actuator
    decision: Decision  # one that it can carry out
    received: Callable[[], str]  # all the text that has reached the agent
    make_it_fail: Callable[[], object]


@dataclass
class Receiver:
    messages: list[str] = field(default_factory=list)
    works: bool = True

    def subject(self, actuator, instance):
        self.messages, self.works = [], True
        decision = message_to(actuator, instance)
        return Subject(actuator, decision, lambda: " ".join(self.messages), self.fail)

    def fail(self):
        self.works = False


def message_to(actuator, instance):
    def can_be_messaged():
        offered = actuator.capabilities(instance)
        return offered.command_for(Action.INTERVENE) or Action.INTERVENE in offered.safe_now

    wait_until(can_be_messaged)
    return Decision(
        id=next(_ids),
        incident_id=1,
        instance=instance,
        ladder="degraded",
        action=Action.INTERVENE,
        command=actuator.capabilities(instance).command_for(Action.INTERVENE),
        message=MESSAGE,
        trigger="",
        rationale="",
        priority=1,
        confidence=1,
        created_at=time.time(),
    )


@pytest.fixture(scope="module")
def hooked():
    """A webhook's receiver, and its URL."""
    receiver = Receiver()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            command = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            receiver.messages.append(command["message"])
            self.send_response(200 if receiver.works else 400)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield receiver, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def orchestrator(tmp_path_factory):
    with FakeMadrox(tmp_path_factory.mktemp("madrox") / "logs") as server:
        server.add("coder")
        yield server


@pytest.fixture(scope="module")
def daemon(hooked, orchestrator):
    """A daemon's home, and its transports as it has wired them."""
    wired = []

    def spy(transports, panes):
        wired.extend(transports)
        return HandlerActuator(transports, panes)

    handlers = {"webhook": hooked[1], "webhook_instances": ["hooked", "fleetward-*"]}
    settings = {"handlers": handlers, "madrox": {"url": orchestrator.url}, "tick_s": 60}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(wiring, "HandlerActuator", spy)
        with shared_daemon(**settings) as (home, _):
            yield home, wired


class Panes:
    """Stands in for panes that allow everything, or for none."""

    def __init__(self, capabilities):
        self.capabilities = lambda _: capabilities


@pytest.fixture
def handlers(daemon):
    return HandlerActuator(daemon[1], Panes(Capabilities()))


@pytest.fixture
def pane(tmux, database):
    with Writer(database) as writer:
        fleet, fake_client = Fleet(tmux, database, writer), FakeClient(tmux, "idle")
        fleet.poll()
        actuator = PaneActuator(tmux, fleet.watcher, None, 0)
        decision = message_to(actuator, fleet.name(fake_client))
        yield Subject(
            actuator,
            decision,
            fake_client.keys,
            lambda: tmux.run(["select-pane", "-d", "-t", fake_client.id]),
        )


@pytest.fixture
def sdk(daemon, handlers, monkeypatch):
    monkeypatch.setenv("FLEETWARD_HOME", str(daemon[0].path))
    receiver, name = Receiver(), f"handled-{next(_ids)}"

    def take(command):
        receiver.messages.append(command.message)
        if not receiver.works:
            raise RuntimeError("no such agent")

    with fleetward.Handlers(name, message=take):
        yield receiver.subject(handlers, name)


@pytest.fixture
def webhook(hooked, handlers):
    return hooked[0].subject(handlers, "hooked")


@pytest.fixture
def madrox(orchestrator, handlers):
    [id] = orchestrator.instances
    orchestrator.screens[id], orchestrator.calls, orchestrator.sends = (
        screen("idle_fresh"),
        [],
        "work",
    )
    return Subject(
        handlers,
        message_to(handlers, f"madrox-{id[:8]}"),
        lambda: " ".join(arguments["message"] for _, arguments in orchestrator.calls),
        lambda: setattr(orchestrator, "sends", "fail"),
    )


@pytest.fixture
def board(database, home, tmp_path):
    shop = BoardHarness(database, home, tmp_path)
    shop.agent("dev-1")
    shop.open(entry("a", "ready"), mode="approve").wait(180)
    [proposed] = shop.journal.decisions(shop.journal.incidents())
    yield Subject(
        BoardActuator(shop.board, shop.journal),
        replace(proposed, message=MESSAGE),
        lambda: " ".join(message for *_, message in shop.told),
        lambda: setattr(shop, "status", DecisionStatus.UNCONFIRMED),
    )
    shop.close()


@pytest.fixture(params=ALL)
def subject(request):
    return request.getfixturevalue(request.param)


def test_a_message_arrives_once_and_is_confirmed(subject):
    before = replace(subject.decision)
    assert subject.received() == ""
    delivery = subject.actuator.carry_out(subject.decision)
    assert (delivery.status, bool(delivery.result)) == ("confirmed", True)
    assert subject.received().count(MESSAGE) == 1
    assert "\x1b" not in subject.received().replace("\x1b[", "")  # no Escape key
    assert subject.decision == before  # only the supervisor changes a decision


def test_a_failure_is_reported_with_a_reason_and_not_sent_again(subject):
    subject.make_it_fail()
    delivery = subject.actuator.carry_out(subject.decision)
    assert delivery.status in ("refused", "unconfirmed")
    assert delivery.result
    assert subject.received().count(MESSAGE) == (delivery.status == "unconfirmed")


def test_a_decision_for_an_unknown_instance_reaches_nobody(subject):
    delivery = subject.actuator.carry_out(replace(subject.decision, instance="nobody"))
    assert delivery.status in ("refused", "unconfirmed")
    assert subject.received() == ""


@pytest.mark.parametrize("name", ["sdk", "webhook", "madrox"])
def test_a_process_that_an_orchestrator_started_is_not_restarted_in_its_pane(request, daemon, name):
    instance = request.getfixturevalue(name).decision.instance
    is_owned = any(transport.owns_process(instance) for transport in daemon[1])
    assert is_owned == (name == "madrox")
    assert HandlerActuator(daemon[1], Panes(OPEN)).capabilities(instance).can_resume != is_owned


@pytest.mark.parametrize("instance", ["nobody", SUPERVISOR_AGENT])
def test_no_command_is_offered_for_an_unknown_instance_or_the_supervisor_agent(handlers, instance):
    assert handlers.capabilities(instance) == Capabilities()


@pytest.mark.parametrize(
    "change", [{"action": Action.PAUSE}, {"action": Action.ESCALATE}, {"message": None}]
)
def test_a_pane_gets_no_key_for_what_it_cannot_carry_out(pane, change):
    assert pane.actuator.carry_out(replace(pane.decision, **change)).status == "refused"
    assert pane.received() == ""
