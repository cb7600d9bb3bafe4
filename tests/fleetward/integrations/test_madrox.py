import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pytest

import fleetward
from fleetward.cli.offline import load_offline_inputs
from fleetward.daemon.sources import open_sources
from fleetward.integrations import DIALECTS, LOG_FORMATS
from fleetward.integrations.madrox import transport as madrox_transport
from fleetward.integrations.madrox.api import MadroxApi
from fleetward.integrations.madrox.poller import MadroxPoller
from fleetward_collector.importing.files import read_batches
from fleetward_collector.ingest import Ingest
from fleetward_core.binding import Binder
from fleetward_core.commands import Command
from fleetward_core.formatting.phrases import subject_of
from fleetward_core.settings import Settings
from fleetward_core.views import parse
from fleetward_core.views.status import IncidentRow
from fleetward_store.writer import Writer
from tests.support import wait_until
from tests.support.daemon import rows
from tests.support.fake_client import FakeClient
from tests.support.madrox import SECRET, FakeMadrox, screen
from tests.support.sdk import daemon_for, events_of, first_step, incident_of

COMMAND = Command(
    id="1",
    kind="message",
    instance="",
    incident=1,
    reason="",
    issued_at=1,
    message="[fleetward] Go",
)


def name_of(id):
    return f"madrox-{id[:8]}"


@pytest.fixture
def madrox(tmp_path, monkeypatch):
    """In a zone far from UTC, where a mistake about its times would show."""
    with monkeypatch.context() as patch, FakeMadrox(tmp_path / "logs") as server:
        patch.setenv("TZ", "WEST+7")
        time.tzset()
        yield server
    time.tzset()


@pytest.fixture
def transport(madrox, database, monkeypatch):
    """With `send`, which polls and then delivers a command."""
    monkeypatch.setattr(madrox_transport, "PATIENCE_S", 1)
    with Writer(database) as writer:
        ingest = Ingest(writer, Binder("secret"), time.time, extra_dialects=DIALECTS)
        poller = MadroxPoller(
            [MadroxApi(madrox.url)].copy, ingest, lambda _: False, lambda _: False
        )
        made = madrox_transport.MadroxTransport(poller, None, None, started_at=1)
        made.poll = lambda: poller.poll(time.time())

        def send(kind, id, poll=True, **more):
            if poll:
                made.poll()
            return made.deliver(replace(COMMAND, kind=kind, instance=name_of(id), **more))

        made.send, made.problems = send, poller.problems
        yield made


@pytest.mark.integration
def test_its_agents_are_found_followed_and_mended_through_its_api(home, madrox):
    lead = madrox.add("lead")
    hung = madrox.add("coder", "waiting_model_68s", parent=lead)
    asking = madrox.add("tester", "permission_shell_frame1", parent=lead)
    madrox.communicate("message_sent", lead, "Ship the release")
    limits = {"stuck_in_pane_s": 1, "dialog_s": 0.5}
    where = {"url": madrox.url, "log_dir": madrox.folder}

    with daemon_for(home, mode="auto", detect=limits, madrox=where, tick_s=0.5) as client:
        step = first_step(client, name_of(hung), "confirmed", "unconfirmed")
        madrox.screens[hung] = f"● Bash(pytest --last-failed)\n\n{screen('idle_fresh')}"
        ended = incident_of(client, name_of(hung), lambda incident: incident["outcome"])
        assert incident_of(client, name_of(asking))["kind"] == "needs_input"
        madrox.terminate_instance(asking, force=True)
        wait_until(lambda: len(client.status()) == 2)

        assert step["result"] == "interrupted, and it took the message from Madrox"
        assert ended["outcome"] == "resolved"
        assert [(tool, arguments["instance_id"]) for tool, arguments in madrox.calls] == [
            ("interrupt_instance", hung),
            ("send_to_instance", hung),
        ]
        assert ("heartbeat", name_of(lead)) in events_of(client, name_of(hung), "kind, name")
        assert ("prompt", "Ship the release") in events_of(client, name_of(lead), "kind, detail")
        assert {
            (row["client"], row["input_tokens"], row["cost_usd"]) for row in client.status()
        } == {("claude", None, None)}
        assert {row["role"] for row in client.status()} == {"lead", "coder"}
        assert subject_of(parse(IncidentRow, ended)) == f"{name_of(hung)} (coder)"
        assert SECRET not in str(rows(client, "FROM logs"))


@pytest.mark.integration
def test_an_agent_whose_pane_we_see_is_one_instance_and_is_never_restarted(home, madrox, tmux):
    id = madrox.add("coder")
    fake_client = madrox.fake_clients[id] = FakeClient(tmux, name=f"madrox-{id}")
    act = {"cool_down_s": 0.2, "ladders": {"stuck": ["interrupt", "restart"]}}
    settings = {"tmux_socket": tmux.socket, "madrox": {"url": madrox.url}, "act": act}
    settings |= {"tick_s": 0.5, "pane_poll_s": 0.5}

    with daemon_for(home, mode="auto", detect={"stuck_in_pane_s": 1}, **settings) as client:
        incident = incident_of(client, name_of(id), lambda i: len(i["decisions"]) == 3)
        assert [row["instance"] for row in client.status()] == [name_of(id)]

    assert [(d["action"], d["command"], d["status"]) for d in incident["decisions"][:2]] == [
        ("interrupt", None, "confirmed"),
        ("restart", None, "blocked"),
    ]
    assert madrox.calls == []
    assert fake_client.keys().count("\x1b\x1b[200~") == 1  # Escape, and then our paste


@pytest.mark.integration
@pytest.mark.parametrize("shows", ["permission_shell_frame1", "idle_half_typed", "killed_mid_turn"])
def test_madrox_is_not_asked_to_touch_a_dialog_a_draft_or_a_shell(madrox, transport, shows):
    id = madrox.add("coder", shows)
    for kind in ("message", "interrupt", "terminate"):
        assert transport.send(kind, id).status == "refused"
    assert madrox.calls == []


@pytest.mark.integration
def test_madrox_is_not_asked_to_interrupt_an_agent_at_its_prompt(madrox, transport):
    assert transport.send("interrupt", madrox.add("resting")).status == "refused"
    assert madrox.calls == []


@pytest.mark.integration
def test_madrox_is_not_asked_to_type_into_a_running_turn(madrox, transport):
    delivery = transport.send("message", madrox.add("coder", "running_tool_42s"))
    assert (delivery.status, madrox.calls) == ("refused", [])


@pytest.mark.integration
def test_no_worktree_is_lost_to_a_termination(madrox, transport):
    lead = madrox.add("lead")
    coder = madrox.add("coder", parent=lead, worktree=True)
    work = Path(madrox.instances[coder]["workspace_dir"], "uncommitted.py")
    work.touch()
    assert (
        f"would delete its git worktree {work.parent}" in transport.send("terminate", coder).result
    )
    madrox.instances[coder]["state"] = "error"
    assert "its children" in transport.send("terminate", lead).result
    assert (madrox.calls, work.exists()) == ([], True)


@pytest.mark.integration
def test_an_agent_that_may_have_a_worktree_is_not_terminated(madrox, transport):
    id = madrox.add("older")
    del madrox.instances[id]["use_worktree"]
    assert "does not say" in transport.send("terminate", id).result
    assert madrox.calls == []


@pytest.mark.integration
def test_a_person_is_told_why_an_agent_with_a_worktree_was_not_terminated(home, madrox):
    id = madrox.add("coder", "waiting_model_68s", worktree=True)
    act = {"defer_s": 0.5, "ladders": {"stuck": ["terminate"]}}
    settings = {"madrox": {"url": madrox.url}, "act": act, "tick_s": 0.5, "pane_poll_s": 0.5}
    with daemon_for(home, mode="auto", detect={"stuck_in_pane_s": 1}, **settings) as client:
        incident = incident_of(client, name_of(id), lambda i: len(i["decisions"]) == 2)
    refused, told = incident["decisions"]
    assert (refused["status"], told["action"], madrox.calls) == ("refused", "escalate", [])
    assert "uncommitted work" in told["rationale"]


@pytest.mark.integration
def test_only_the_screen_confirms_a_message(madrox, transport):
    id = madrox.add("coder")
    for sends, told in (
        ("fail", "the session is gone"),
        ("queue", "queued"),
        ("vanish", "not seen"),
    ):
        madrox.sends = sends
        delivery = transport.send("message", id)
        assert delivery.status == "unconfirmed"
        assert told in delivery.result
    assert all(arguments["wait_for_response"] is False for _, arguments in madrox.calls)
    assert len(madrox.calls) == 3


@pytest.mark.integration
def test_a_command_from_before_a_restart_is_not_repeated(madrox, transport):
    delivery = transport.send("message", madrox.add("coder"), issued_at=0)
    assert "stopped in the middle" in delivery.result
    assert madrox.calls == []


@pytest.mark.integration
def test_a_busy_agent_is_terminated_but_never_one_with_children(madrox, transport):
    lead = madrox.add("lead")
    transport.poll()
    child = madrox.add("coder", "running_tool_42s", parent=lead)
    assert "its children" in transport.send("terminate", lead, poll=False).result
    assert transport.send("terminate", child).status == "confirmed"
    assert [each["state"] for each in madrox.instances.values()] == ["idle", "terminated"]


@pytest.mark.integration
def test_a_helper_is_spawned_by_madrox_and_gets_no_helper(madrox, transport):
    lead = madrox.add("lead")
    child = madrox.add("coder", parent=lead)
    assert transport.send("spawn", child, peer="helper-1-1").status == "confirmed"
    [(_, arguments)] = madrox.calls
    assert arguments["parent_instance_id"] == lead
    assert f"/workspaces/{child}" in arguments["initial_prompt"]
    transport.poll()
    assert "spawn" not in transport.kinds(name_of(list(madrox.instances)[-1]))


@pytest.mark.integration
def test_a_codex_helper_is_confined_as_its_agent_is(madrox, transport):
    coder = madrox.add("coder", instance_type="codex", sandbox_mode="read-only")
    assert transport.send("spawn", coder, peer="helper-1-1").status == "confirmed"
    helper = list(madrox.instances.values())[-1]
    assert (helper["bypass_isolation"], helper["sandbox_mode"]) == (False, "read-only")
    madrox.sends = "vanish"
    delivery = transport.send("spawn", coder, peer="helper-1-2")
    assert (delivery.status, "left its brief unsent" in delivery.result) == ("unconfirmed", True)


@pytest.mark.integration
def test_no_message_is_left_in_its_queue_for_a_busy_agent(madrox, transport):
    delivery = transport.send("message", madrox.add("coder", state="busy"))
    assert (delivery.status, madrox.queued) == ("refused", [])


@pytest.mark.integration
def test_a_prompt_that_its_extra_enter_sent_again_is_left_to_run(madrox, transport):
    id = madrox.add("coder", "waiting_model_68s")
    madrox.unanswered.add(id)
    delivery = transport.send("interrupt", id)
    assert (delivery.status, len(madrox.calls)) == ("confirmed", 1)
    assert "sent its unanswered prompt again" in delivery.result


@pytest.mark.integration
def test_a_screen_that_madrox_does_not_serve_is_a_problem(madrox, transport):
    id = madrox.add("coder")
    transport.poll()
    assert transport.problems() == []
    del madrox.screens[id]
    transport.poll()
    [problem] = transport.problems()
    assert problem.startswith(f"the screen of {name_of(id)} cannot be read")


@pytest.mark.integration
def test_a_madrox_that_has_stopped_is_reported_once_and_offers_nothing(madrox, transport, caplog):
    id = madrox.add("coder")
    transport.poll()
    assert transport.kinds(name_of(id))
    madrox.__exit__()
    transport.poll()
    transport.poll()
    assert not transport.kinds(name_of(id))
    [problem] = transport.problems()
    assert problem.startswith("Madrox's agents cannot be seen: Madrox did not answer")
    assert caplog.text.count("Madrox did not answer") == 1


@pytest.mark.integration
def test_no_session_is_made_that_madrox_would_kill(tmux, cli):
    status, _, [error] = cli(
        "run", "--tmux-socket", tmux.socket, "--name", "madrox-mine", "--", "cat"
    )
    assert (status, tmux.panes()) == (1, [])
    assert "Madrox kills" in error


@pytest.mark.parametrize("settings", [{}, {"url": "http://127.0.0.1:9"}], ids=["no url", "url"])
def test_it_owns_its_agents_processes_whether_or_not_it_is_connected(home, database, settings):
    home.create()
    with Writer(database) as writer, ExitStack() as stack:
        ingest = Ingest(writer, Binder("secret"), time.time)
        sources = open_sources(stack, ingest, home, Settings(madrox=settings), None, time.time)
    for instance, is_owned in (("madrox-458b6209", True), ("api", False)):
        assert any(each.owns_process(instance) for each in sources.transports) == is_owned
        assert not any(each.kinds(instance) for each in sources.transports)


@pytest.fixture
def logged(madrox):
    """The name of an instance that is in Madrox's logs."""
    id = madrox.add("coder")
    madrox.communicate("message_sent", id, "Fix the tests")
    madrox.ahead_s = 120
    madrox.communicate("message_received", id, "They pass now")
    return name_of(id)


@pytest.mark.integration
def test_the_import_command_reads_its_logs(madrox, logged, cli):
    status, output, errors = cli("import", madrox.folder)
    assert (status, errors) == (0, [])
    assert "of 1 instance " in output


@pytest.mark.integration
def test_replay_and_evaluate_read_its_logs(madrox, logged):
    history = load_offline_inputs([madrox.folder], None).history
    assert (list(history.horizons), history.problems) == ([logged], [])


@pytest.mark.integration
def test_features_reads_its_logs(madrox, logged):
    assert set(fleetward.features(madrox.folder)["instance"]) == {logged}


@pytest.mark.integration
def test_its_log_folder_is_imported(madrox):
    lead = madrox.add("lead")
    child = madrox.add("coder", parent=lead)
    madrox.communicate("message_sent", child, "Fix the tests")
    madrox.communicate("message_received", child, "They pass now")
    madrox.audit("message_exchange", child, tokens=6, response_time_seconds=2.5)
    madrox.terminate_instance(child)

    problems = []
    batches = [batch for _, batch in read_batches([madrox.folder], problems, LOG_FORMATS)]
    events = sorted((e for b in batches for e in b.events), key=lambda event: event.occurred_at)
    assert problems == []
    assert [
        (e.kind, e.name or e.detail, e.phase) for e in events if e.instance == name_of(child)
    ] == [
        ("heartbeat", name_of(lead), None),
        ("status", "Madrox started it as coder", None),
        ("prompt", "Fix the tests", None),
        ("message", "They pass now", None),
        ("turn_ended", None, "ended"),
    ]
    assert all(abs(event.occurred_at - time.time()) < 600 for event in events)
    assert {(event.output_tokens, event.cost_usd) for event in events} == {(None, None)}
    assert SECRET not in str(batches)


@pytest.mark.integration
def test_its_events_begin_no_run_beside_the_agents_own(madrox, logged):
    batches = read_batches([madrox.folder], [], LOG_FORMATS)
    assert {event.run for _, batch in batches for event in batch.events} == {None}
