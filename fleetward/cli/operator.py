"""`peek`, `send` and `answer`, with which a person deals with an agent from outside its pane."""

from typing import Annotated

import typer

from fleetward.cli import output
from fleetward.cli.control import running_daemon
from fleetward.cli.options import Commands, Json, instance_names
from fleetward_core.client import DaemonClient
from fleetward_core.errors import FleetwardError
from fleetward_core.text import inert

Instance = Annotated[
    str, typer.Argument(help="As `status` shows it.", autocompletion=instance_names)
]


def peek(instance: Instance, as_json: Json = False) -> None:
    """Show an instance's screen, and how to answer what it asks."""
    view = running_daemon().peek(instance)
    if as_json:
        output.print_json(view)
        return
    lines = [inert(line) for line in view["screen"].splitlines()]
    print(
        "\n".join(line for line, above in zip(lines, ["", *lines], strict=False) if line or above)
    )
    if (question := view["question"]) and question["choices"]:
        print("\nTo answer this dialog:")
        for number, label in enumerate(question["choices"], 1):
            print(inert(f"  fleetward answer {question['id']} {number}   # {label}"))
    elif question:
        print(inert(f"\nIt is at its prompt. To reply: fleetward answer {question['id']} TEXT"))


def send(
    instance: Instance,
    text: Annotated[str, typer.Argument(help="It is sent as you wrote it, on one line.")],
    interrupt: Annotated[
        bool, typer.Option("--interrupt", help="Cancel a running turn first.")
    ] = False,
) -> None:
    """Send an instance a message."""
    _as_person().send(instance, text, interrupt)
    print(inert(f"{instance} took the message."))


def answer(
    asked: Annotated[
        str, typer.Argument(metavar="ID", help="An incident's number, or the id that `peek` shows.")
    ],
    choice: Annotated[
        str, typer.Argument(help="A choice's number or first words, or your reply to a question.")
    ],
) -> None:
    """Answer a dialog or a question. It is refused if the screen has changed since."""
    is_number = asked.isascii() and asked.isdecimal() and len(asked) < 18
    if not (is_number or asked.startswith("q")):
        raise FleetwardError(f"{asked!r} is neither an incident's number nor an id from `peek`")
    result = _as_person().choose(int(asked) if is_number else asked, choice)
    print(inert(f"{result['instance']} took the answer: {result['sent']}"))


def _as_person() -> DaemonClient:
    """An agent's shell can read the home folder's token, so the token alone proves no person."""
    import psutil

    from fleetward_collector.clients import profiles
    from fleetward_terminal.processes import client_among

    daemon, parents = running_daemon(), psutil.Process().parents()
    agent = daemon.instance_of([parent.pid for parent in parents])
    if agent := agent or client_among(parents, profiles()):
        raise FleetwardError(f"this command is for a person, and the agent {agent} ran it")
    return daemon


COMMANDS: Commands = {command.__name__: command for command in (peek, send, answer)}
