"""The `fleetward tasks` commands: check a project's tasks.md, fix it, and replace an agent."""

import difflib
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fleetward.cli.options import Config, Json
from fleetward.cli.output import print_json, print_table
from fleetward_core.client import DaemonClient, Row
from fleetward_core.errors import FleetwardError
from fleetward_core.home import Home
from fleetward_core.text import counted, inert

if TYPE_CHECKING:
    from fleetward_core.settings.board import BoardSettings

tasks = typer.Typer(no_args_is_help=True, help="Check and mend a project's tasks.md.")

Project = Annotated[Path, typer.Argument(metavar="DIR", help="The folder that has the tasks.md.")]


@tasks.command()
def check(project: Project = Path(), as_json: Json = False, config: Config = None) -> None:
    """Say why each task can or cannot be assigned, and list the faults."""
    from fleetward_taskboard.offline_check import OfflineCheck, find_file

    file = find_file(project)
    board = OfflineCheck(file, _settings(config)).report()
    client = DaemonClient.find(Home.locate())
    live = json.loads(client.request("GET", "tasks")) if client else None
    if live and live["file"] == board["file"]:
        board = _with_live(board, live)
    if as_json:
        print_json(board)
    else:
        _print_board(board)
    if board["faults"]:
        raise typer.Exit(1)


@tasks.command()
def fix(
    project: Project = Path(),
    apply: Annotated[
        bool, typer.Option("--yes", "--apply", "-y", help="Apply the diff without asking.")
    ] = False,
    config: Config = None,
) -> None:
    """Show the edits that would mend the faults, and make them when told to."""
    from fleetward_taskboard.file.document import TaskDocument
    from fleetward_taskboard.file.lines import readable
    from fleetward_taskboard.offline_check import OfflineCheck, find_file

    file = find_file(project)
    inspection = OfflineCheck(file, _settings(config))

    def mend(document: TaskDocument) -> tuple[list[str], list[str]]:
        if damage := document.damage:
            raise FleetwardError(f"{file.path}:{damage.line}: {damage.message}")
        name, before, left = file.path.name, document.lines(), inspection.mend(document)
        diff = difflib.unified_diff(before, document.lines(), name, name, lineterm="")
        return [inert(readable(line)) for line in diff], [fault.message for fault in left]

    def show(diff: list[str], left: list[str]) -> None:
        print("\n".join(diff) or "There is nothing that an edit would mend.")
        for message in left:
            print(f"Left for you: {inert(message)}")

    diff, left = mend(TaskDocument(file.read()))
    show(diff, left)
    if not diff:
        return
    if not (apply or (sys.stdin.isatty() and typer.confirm("Apply this?"))):
        print("Nothing was changed. `--yes` applies this.")
        return

    def mend_as_agreed(document: TaskDocument) -> tuple[list[str], list[str]]:
        made = mend(document)
        if not apply and _changed(made[0]) != _changed(diff):
            raise FleetwardError(f"{file.path} has changed, and so has the diff; run this again")
        return made

    if (made := file.edit(mend_as_agreed))[0] != diff:
        print("Someone wrote the file meanwhile, so the diff became:")
        show(*made)
    if made[0]:
        print(f"Applied. The file as it was is in {file.backup}.")


@tasks.command()
def replace(
    agent: Annotated[str, typer.Argument(metavar="INSTANCE", help="As `status` shows it.")],
) -> None:
    """Stop one of the project's agents, and give its task to a new one."""
    client = DaemonClient.find(Home.locate())
    if client is None:
        raise FleetwardError("the daemon is not running; start `fleetward up --project DIR`")
    done = client.request("POST", "tasks/replace", json.dumps({"instance": agent}).encode())
    print(inert(json.loads(done)) + ".")


def _with_live(board: Row, live: Row) -> Row:
    """Adds what only the daemon knows: the agents, and the faults that take time to show."""
    found = {(fault["kind"], fault["task"]) for fault in board["faults"]}
    more = [fault for fault in live["faults"] if (fault["kind"], fault["task"]) not in found]
    reasons = {task["id"]: task for task in live["tasks"]}
    for task in board["tasks"]:
        if task["assignable"] and (known := reasons.get(task["id"])):
            task |= {key: known[key] for key in ("assignable", "reason")}
    only_live = {key: live[key] for key in ("agents", "updated_at", "progressed_at")}
    only_live["error"] = live.get("error")  # a daemon of an earlier release sends none
    return board | only_live | {"faults": [*board["faults"], *more]}


def _changed(diff: list[str]) -> list[str]:
    return [line for line in diff if line.startswith(("+", "-"))]


def _settings(config: Path | None) -> "BoardSettings":
    from fleetward.config import load_settings

    return load_settings(Home.locate(), config).board


def _print_board(board: Row) -> None:
    rows = [
        {"Task": task["id"], "Status": task["status"] or "?", "Assignment": task["reason"]}
        for task in board["tasks"]
    ]
    print_table(rows, f"{board['file']} has no tasks. Each starts at a ### heading.")
    if rows:
        print(f"\n{board['completed']} of {counted(len(rows), 'task')} completed.")
    if idle := [agent for agent in board["agents"] or () if not agent["tasks"]]:
        print()
        print_table(
            [{"Agent": each["instance"], "Why it has no task": each["reason"]} for each in idle]
        )
    if board["unreferenced_requirements"]:
        print("\nNo task refers to these requirements:")
    for each in board["unreferenced_requirements"]:
        print(
            inert(f"  line {each['line']}: {each['id'] or ''} {each['text']}".replace(":  ", ": "))
        )
    print(f"\n{counted(len(board['faults']), 'fault')}:" if board["faults"] else "\nNo faults.")
    for fault in board["faults"]:
        remedy = f" (remedy: {fault['remedy']})" if fault["remedy"] else ""
        print(inert(f"  {fault['kind']}: {fault['message']}{remedy}"))
