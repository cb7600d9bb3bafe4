"""Claims a task and repeats one call until a handler stops it. Prints what happened, as JSON."""

import json
import queue
from contextlib import suppress

import fleetward_sdk as fleetward

commands = queue.Queue()
board = fleetward.TaskBoard("worker-1")
task, command = board.claim(), None
with (
    fleetward.Handlers("worker-*", message=commands.put, interrupt=commands.put),
    fleetward.Instance("worker-1") as agent,
    agent.turn(task.title),
):
    for _ in range(600):
        with agent.tool("search", {"query": "the answer"}) as call:
            call.result = "nothing found"
        with suppress(queue.Empty):
            command = commands.get(timeout=0.1)
            break
status = board.finish(task.id).status
print(json.dumps({"task": [task.id, status], "to": command.instance, "told": command.message}))
