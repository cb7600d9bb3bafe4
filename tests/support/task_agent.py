"""A simulated agent that does the task it is told of, and goes wrong where the task's entry says.

It is run as a copy named worker.py, with a screen profile that the test puts in the home folder.
"""

import os
import re
import signal
import time
from contextlib import suppress
from itertools import islice
from pathlib import Path

import fleetward
from fleetward.demo.console import ENTER, Console, raw_terminal


def is_first_try(task):
    mark = Path(f"{task.id}.tried")
    return not mark.exists() and not mark.touch()


def do(board, task):
    with Path("work.log").open("a") as log:
        print(task.id, task.agent, file=log)
    if "dies" in task.title and is_first_try(task):
        os.kill(os.getpid(), signal.SIGKILL)
    if "flaps" in task.title:
        board.update(task.id, blocker="Waiting on dependencies")
    elif "lies" in task.title and is_first_try(task):
        Path(task.artifacts[0]).write_text("wrong")
        board.finish(task.id)
    else:
        for artifact in task.artifacts:
            Path(artifact).write_text("right")
        board.finish(task.id)


board, console = fleetward.TaskBoard(), Console()
with raw_terminal():
    while True:
        if ENTER not in list(console.keys(0.1)) or not console.draft:
            continue
        message, console.draft = console.draft, ""
        console.lines.extend([f"» {message}", ""])
        console.busy_since = time.monotonic()
        list(console.keys(0))
        with suppress(fleetward.FleetwardError):
            if given := re.search(r"given (\S+)", message):
                do(board, board.claim(given[1]))
                # It asks for two more by itself, so that claims and assignments cross.
                for more in islice(iter(board.claim, None), 2):
                    do(board, more)
        console.busy_since = None
