import signal
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from fleetward_terminal.keyboard import Keyboard
from tests.support import wait_until
from tests.support.fake_client import FakeClient

pytestmark = pytest.mark.integration

MESSAGE = "[fleetward] Carry on with your task, in a way that is long enough to wrap in a pane."
ESCAPE, ENTER = "\x1b", "\r"


def pasted(text=MESSAGE):
    return f"\x1b[200~{text}\x1b[201~"


def interrupt(fake_client, message=MESSAGE, target=None):
    return with_pane(fake_client, lambda keys: keys.interrupt(message), target)


def with_pane(fake_client, work, target=None):
    return Keyboard(fake_client.tmux, patience_s=4).with_pane(target or fake_client.target, work)


@pytest.mark.parametrize("width", [40, 160])
def test_it_presses_escape_then_pastes_then_presses_enter(tmux, width):
    fake_client = FakeClient(tmux, width=width)
    assert interrupt(fake_client).status == "confirmed"
    assert fake_client.keys() == ESCAPE + pasted() + ENTER


@pytest.mark.parametrize(
    ("quirk", "reason"), [("dialog", "dialog"), ("draft", "input box"), ("idle", "no turn")]
)
def test_no_key_goes_to_a_dialog_a_draft_or_a_resting_agent(tmux, quirk, reason):
    fake_client = FakeClient(tmux, quirk)
    delivery = interrupt(fake_client)
    assert (delivery.status, fake_client.keys()) == ("refused", "")
    assert reason in delivery.result


@pytest.mark.parametrize(
    ("quirk", "keys"),
    [
        ("dialog_after_paste", ESCAPE + pasted()),
        ("typed_over", ESCAPE + pasted()),
        ("person_starts_typing", ESCAPE),
        ("deaf", ESCAPE),
        ("loses_every_enter", ESCAPE + pasted() + 3 * ENTER),
    ],
    ids=lambda value: value if value.isidentifier() else "",
)
def test_it_stops_as_soon_as_the_screen_is_not_what_it_expects(tmux, quirk, keys):
    fake_client = FakeClient(tmux, quirk)
    assert (interrupt(fake_client).status, fake_client.keys()) == ("unconfirmed", keys)


def test_a_lost_enter_is_pressed_again(tmux):
    fake_client = FakeClient(tmux, "loses_an_enter")
    assert interrupt(fake_client).status == "confirmed"
    assert fake_client.keys() == ESCAPE + pasted() + 2 * ENTER


def test_a_prompt_that_the_client_puts_back_is_sent_again_unchanged(tmux):
    fake_client = FakeClient(tmux, "restores")
    with fake_client.watched():
        assert interrupt(fake_client).status == "confirmed"
    assert fake_client.keys() == ESCAPE + ENTER


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
def test_a_shell_under_a_stale_busy_screen_gets_nothing(tmux, how):
    fake_client = FakeClient(tmux, in_shell=True)
    fake_client.agent.process.send_signal(how)
    wait_until(lambda: "bash-" in fake_client.screen())
    before = fake_client.screen()
    delivery = interrupt(fake_client)
    assert (delivery.status, fake_client.screen()) == ("refused", before)
    assert "no longer" in delivery.result


def test_an_agent_that_dies_on_escape_leaves_the_shell_no_message(tmux):
    fake_client = FakeClient(tmux, "dies_on_escape", in_shell=True)
    assert interrupt(fake_client).status == "unconfirmed"
    assert "[fleetward]" not in fake_client.screen()


def test_a_pane_id_that_a_new_server_reuses_is_not_the_target(tmux):
    fake_client = FakeClient(tmux)
    delivery = interrupt(
        fake_client,
        target=replace(fake_client.target, pane=replace(fake_client.target.pane, server="1@1")),
    )
    assert (delivery.status, fake_client.keys()) == ("refused", "")


def test_a_closed_pane_is_refused(tmux):
    fake_client, neighbour = FakeClient(tmux), FakeClient(tmux, name="work-2")
    tmux.run(["kill-pane", "-t", fake_client.id])
    assert (interrupt(fake_client).status, neighbour.keys()) == ("refused", "")


def test_copy_mode_is_left_only_when_nobody_is_looking(tmux):
    fake_client = FakeClient(tmux)
    tmux.run(["copy-mode", "-t", fake_client.id])
    with fake_client.watched():
        assert (interrupt(fake_client).status, fake_client.keys()) == ("refused", "")
    wait_until(lambda: not tmux.look(fake_client.id)[0].watched)
    assert interrupt(fake_client).status == "confirmed"


def test_keys_reach_one_pane_of_a_synchronised_window(tmux):
    fake_client, neighbour = FakeClient(tmux), FakeClient(tmux, "dialog", name="other")
    tmux.run(
        ["join-pane", "-s", neighbour.id, "-t", fake_client.id],
        ["set-option", "-w", "-t", fake_client.id, "synchronize-panes", "on"],
    )
    assert (interrupt(fake_client).status, neighbour.keys()) == ("confirmed", "")
    assert tmux.look(fake_client.id)[0].synchronized


def test_of_two_senders_at_once_only_one_types(tmux):
    fake_client = FakeClient(tmux)
    with ThreadPoolExecutor() as pool:
        statuses = sorted(
            delivery.status for delivery in pool.map(interrupt, [fake_client, fake_client])
        )
    assert statuses == ["confirmed", "refused"]
    assert fake_client.keys() == ESCAPE + pasted() + ENTER


def test_a_message_arrives_as_plain_text(tmux):
    fake_client = FakeClient(tmux)
    assert (
        interrupt(fake_client, "[fleetward] a\x1b[201~\rb #{pane_id} $HOME;").status == "confirmed"
    )
    assert fake_client.keys() == ESCAPE + pasted("[fleetward] a [201~ b #{pane_id} $HOME;") + ENTER


@pytest.mark.parametrize("quirks", [(), ("vim",)], ids=["usual mode", "vim mode"])
def test_a_nudge_never_has_an_escape(tmux, quirks):
    fake_client = FakeClient(tmux, "idle", *quirks)
    assert with_pane(fake_client, lambda keys: keys.tell(MESSAGE)).status == "confirmed"
    assert fake_client.keys() == pasted() + ENTER


@pytest.mark.parametrize(
    ("quirk", "keys"), [("dialog", ""), ("draft", ""), ("dialog_after_paste", pasted())]
)
def test_a_nudge_has_no_enter_for_a_dialog_or_a_draft(tmux, quirk, keys):
    fake_client = FakeClient(tmux, "idle", quirk)
    assert with_pane(fake_client, lambda keys: keys.tell(MESSAGE)).status != "confirmed"
    assert fake_client.keys() == keys


@pytest.mark.parametrize(
    ("quirks", "status", "keys"),
    [
        ([], "refused", ""),
        (["idle", "turn_after_paste"], "unconfirmed", pasted()),
        (["idle", "loses_an_enter", "turn_after_enter"], "unconfirmed", pasted() + ENTER),
    ],
    ids=["before the paste", "after the paste", "after a lost Enter"],
)
def test_a_running_turn_gets_no_paste_and_no_enter(tmux, quirks, status, keys):
    fake_client = FakeClient(tmux, *quirks)
    assert (with_pane(fake_client, lambda keys: keys.tell(MESSAGE)).status, fake_client.keys()) == (
        status,
        keys,
    )


@pytest.mark.parametrize(
    ("quirk", "status", "keys"),
    [
        ("plain", "confirmed", 2 * ESCAPE + pasted() + ENTER),
        ("ends_in_normal_mode", "confirmed", ESCAPE + pasted() + ENTER),
        ("dialog_in_normal_mode", "unconfirmed", ESCAPE),
        ("deaf", "unconfirmed", ESCAPE),
    ],
    ids=lambda value: value if value.isidentifier() else "",
)
def test_in_vim_mode_only_a_turn_that_still_runs_gets_a_second_escape(tmux, quirk, status, keys):
    fake_client = FakeClient(tmux, "vim", quirk)
    assert (interrupt(fake_client).status, fake_client.keys()) == (status, keys)


def test_an_interrupt_with_no_message_is_escape_alone_and_keeps_the_screen(tmux):
    fake_client = FakeClient(tmux, "restores")
    delivery = interrupt(fake_client, None)
    assert (delivery.status, fake_client.keys()) == ("confirmed", ESCAPE)
    assert "Pondering" in delivery.screen


@pytest.mark.parametrize(("quirks", "pastes"), [([], 1), (["drops_first_paste"], 2)])
def test_a_greeting_is_pasted_again_only_if_it_was_lost(tmux, quirks, pastes):
    fake_client = FakeClient(tmux, "idle", *quirks)
    assert with_pane(fake_client, lambda keys: keys.greet(MESSAGE, 30)).status == "confirmed"
    assert fake_client.keys() == pastes * pasted() + ENTER


@pytest.mark.parametrize(
    ("quirks", "status", "keys"),
    [
        (["idle"], "confirmed", pasted("/compact") + ENTER),
        (["idle", "cannot_compact"], "unconfirmed", pasted("/compact") + ENTER),
        (["idle", "dialog_after_paste"], "unconfirmed", pasted("/compact")),
        (["idle", "draft"], "refused", ""),
        ([], "refused", ""),
    ],
    ids=["compacted", "failed", "dialog", "draft", "busy"],
)
def test_the_command_to_compact_is_typed_only_at_an_empty_prompt(tmux, quirks, status, keys):
    fake_client = FakeClient(tmux, *quirks)
    outcome = with_pane(fake_client, lambda pane: pane.compact(4) or "compacted")
    assert (outcome.status, fake_client.keys()) == (status, keys)
