"""What the daemon reads for itself is kept whole, and what it cannot read is told."""

import socket
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from types import SimpleNamespace

import pytest

from fleetward.daemon.sources import open_sources
from fleetward.integrations import DIALECTS
from fleetward_collector.ingest import Ingest
from fleetward_collector.panes import exporter
from fleetward_collector.panes.tracker import PaneTracker
from fleetward_core.binding import Binder
from fleetward_core.settings import Settings
from fleetward_core.vocabulary import Action
from fleetward_store.writer import OverloadedError, Writer
from fleetward_supervisor.actuators.panes import PaneActuator
from fleetward_supervisor.actuators.servers import ServersActuator
from fleetward_terminal.tmux import Tmux, TmuxError, default_socket, running_sockets
from tests.support import wait_until
from tests.support.fake_client import FakeClient
from tests.support.fake_transcript import ClaudeTranscript
from tests.support.madrox import FakeMadrox


class Daemon:
    """Its sources and its store, polled by hand."""

    def __init__(self, home, database, writer):
        self.home, self.database, self.writer, self.ahead_s = home, database, writer, 0
        self.ingest = Ingest(writer, Binder("secret"), self.clock, extra_dialects=DIALECTS)

    def clock(self):
        return time.time() + self.ahead_s

    def start(self, socket, **settings):
        self.sources = open_sources(
            ExitStack(), self.ingest, self.home, Settings(**settings), socket, self.clock
        )
        return self.poll()

    def poll(self):
        for periodic_task in self.sources.periodic_tasks:
            periodic_task._work()
        return self.sources.problems()

    def readings(self):
        return self.rows("SELECT name, ok FROM events WHERE kind = 'activity' ORDER BY seq")

    def rows(self, sql):
        return [tuple(row.values()) for row in self.database.read(sql).to_pylist()]

    @contextmanager
    def failing(self):
        def refuse(*_):
            raise OverloadedError("the store is behind")

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(self.writer, "submit", refuse)
            yield

    def poll_in_vain(self):
        with pytest.raises(OverloadedError):
            self.poll()


@pytest.fixture
def daemon(home, database):
    with Writer(database) as writer:
        yield Daemon(home, database, writer)


@pytest.mark.integration
@pytest.mark.parametrize(
    "variables",
    [
        {"OTEL_SDK_DISABLED": "true"},
        {"OTEL_ATTRIBUTE_COUNT_LIMIT": "1", "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT": "2"},
    ],
)
def test_no_opentelemetry_variable_limits_pane_reports(tmux, daemon, monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    FakeClient(tmux)
    daemon.start(tmux.socket)
    daemon.ahead_s = 61
    daemon.poll()
    assert daemon.readings() == 2 * [("working", None)]
    metrics = daemon.rows("SELECT name, type, unit, temporality, value FROM metrics")
    assert ("fleetward.pane.time", "sum", "s", 1, pytest.approx(76, abs=15)) in metrics
    assert ("fleetward.pane.memory", "gauge", "By", None) in [row[:4] for row in metrics]


@pytest.mark.integration
def test_a_crash_is_stored_once_after_exports_have_failed(tmux, daemon):
    fake_client = FakeClient(tmux)
    daemon.start(tmux.socket)
    tmux.run(["new-session", "-d", "cat"], ["kill-pane", "-t", fake_client.id])
    daemon.poll()
    with daemon.failing():
        daemon.poll_in_vain()
        daemon.poll_in_vain()
    daemon.poll()
    daemon.start(tmux.socket)
    assert daemon.readings() == [("working", None), ("exited", False)]


@pytest.mark.integration
def test_a_full_queue_keeps_the_latest_report_of_each_instance(tmux, daemon, monkeypatch):
    monkeypatch.setattr(exporter, "MAX_QUEUED", 10)
    report = PaneTracker("gone", tmux, FakeClient(tmux).target.pane, 1).report_closed(time.time())
    send = exporter.PaneExporter(daemon.ingest)
    with daemon.failing():
        for name in ["gone", *30 * ["busy"]]:
            with pytest.raises(OverloadedError):
                send([replace(report, instance=name)])
    send([])
    stored = dict(daemon.rows("SELECT instance, count(*) FROM events GROUP BY ALL"))
    assert stored["gone"] == 1
    assert 0 < stored["busy"] < 10


@pytest.mark.integration
def test_a_pane_that_was_killed_while_the_daemon_was_down_is_ended_once(tmux, daemon):
    killed = FakeClient(tmux, name="killed")
    FakeClient(tmux, name="alive")
    daemon.start(tmux.socket)
    tmux.run(["kill-pane", "-t", killed.id])
    ended = "SELECT split_part(instance, ':', 1), ok, detail FROM events WHERE name = 'exited'"
    daemon.start(tmux.socket.with_name("another.sock"))
    assert daemon.rows(ended) == []
    for _ in range(2):
        daemon.start(tmux.socket)
        assert daemon.rows(ended) == [("killed", None, "it ended while fleetward was not watching")]


@pytest.mark.integration
def test_a_madrox_agent_that_left_while_the_daemon_was_down_is_ended(daemon, tmp_path):
    with FakeMadrox(tmp_path / "logs") as madrox:
        id = madrox.add("coder")
        daemon.start(None, madrox={"url": madrox.url})
        madrox.terminate_instance(id)
        daemon.start(None, madrox={"url": madrox.url})
    assert daemon.readings() == [("at_prompt", None), ("exited", None)]


@pytest.mark.integration
def test_a_tmux_that_cannot_be_run_is_a_problem_and_no_crash(tmux, daemon, monkeypatch):
    FakeClient(tmux)
    assert daemon.start(tmux.socket) == []
    with monkeypatch.context() as patch:
        patch.setenv("PATH", "/nowhere")
        for daemon.ahead_s in (0, 400, 402):
            [problem] = daemon.poll()
    assert problem.startswith("the panes cannot be read: cannot run tmux")
    assert daemon.poll() == []
    assert {name for name, _ in daemon.readings()} == {"working"}


@pytest.mark.integration
def test_a_failure_in_one_pane_is_a_problem_and_stops_no_other(tmux, daemon, monkeypatch):
    observe = PaneTracker.observe

    def fail_for_one(tracker, pane, *rest):
        if pane.session == "a":
            raise ValueError("a bug")
        observe(tracker, pane, *rest)

    for name in "ab":
        FakeClient(tmux, name=name)
    with monkeypatch.context() as patch:
        patch.setattr(PaneTracker, "observe", fail_for_one)
        [problem] = daemon.start(tmux.socket)
    assert problem.endswith("cannot be read: ValueError: a bug")
    assert daemon.readings() == [("working", None)]
    assert (daemon.poll(), daemon.readings()) == ([], 2 * [("working", None)])


@pytest.mark.integration
def test_a_transcript_that_cannot_be_read_is_a_problem(tmux, daemon):
    fake_client, transcript = FakeClient(tmux), ClaudeTranscript(tmux.socket.parent)
    transcript.claim(fake_client.agent.process.pid)
    assert daemon.start(tmux.socket) == []
    transcript.file.unlink()
    transcript.file.mkdir()  # unlike a mode, this stops root too
    assert daemon.poll() == [f"{transcript.file} cannot be read: Is a directory"]
    transcript.file.rmdir()
    assert daemon.poll() == []


def test_a_missing_madrox_log_folder_is_a_problem(daemon, tmp_path):
    [problem] = daemon.start(None, madrox={"log_dir": tmp_path / "logs"})
    assert problem.startswith(f"Madrox's log folder {tmp_path / 'logs'} cannot be read")
    (tmp_path / "logs").mkdir()
    assert daemon.poll() == []


@pytest.fixture
def further():
    """A server that `tmux -L work` would start, beside the socket of one that has ended."""
    folder = default_socket().parent
    folder.mkdir(mode=0o700, exist_ok=True)
    with socket.socket(socket.AF_UNIX) as ended:
        ended.bind(str(folder / "ended"))
    server = Tmux(folder / "work", user_config=False)
    yield server
    with suppress(TmuxError):
        server.run(["kill-server"])


@pytest.mark.integration
def test_a_test_sees_only_the_tmux_servers_that_it_has_started(home, further):
    assert running_sockets() == []
    FakeClient(further)
    assert running_sockets() == [further.socket]
    assert further.socket.is_relative_to(home.path.parent)


@pytest.mark.integration
def test_a_further_server_is_watched_and_gets_keys_only_when_allowed(tmux, further, daemon):
    here, there = FakeClient(tmux, "idle"), FakeClient(further, "idle")
    assert here.id == there.id  # so a mix-up of servers would reach the wrong agent
    name = f"work/work:main/{further.socket.parent.name}"
    for settings in ({"tmux_socket": tmux.socket}, {"sources": {"discover": False}}, {}):
        assert daemon.start(tmux.socket, **settings) == []
        assert (daemon.sources.panes.target(name) is None) == bool(settings)

    def actuator(*allowed):
        return ServersActuator(
            daemon.sources.panes, lambda one: PaneActuator(one.tmux, one, None, 0), allowed
        )

    decision = SimpleNamespace(
        instance=name, action=Action.INTERVENE, message="[fleetward] Go on", question=None
    )
    assert actuator("home").capabilities(name).is_only_watched
    assert actuator("home").carry_out(decision).status == "refused"
    assert there.keys() == ""
    assert actuator("w*").carry_out(decision).status == "confirmed"
    assert (there.keys().count("Go on"), here.keys()) == (1, "")

    further.run(["kill-server"])
    wait_until(lambda: daemon.poll() == [] and daemon.sources.panes.target(name) is None)
    exits = "SELECT instance FROM events WHERE name = 'exited'"
    assert daemon.rows(exits) == [(name,)]
