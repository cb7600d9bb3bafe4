"""Imports OpenHands event streams: actions, and the observations that they cause."""

from collections.abc import Iterator
from pathlib import Path

from fleetward_collector.bounded import BoundedMap
from fleetward_collector.dialects.base import text
from fleetward_collector.importing.mini_swe_agent import model_usage
from fleetward_collector.importing.times import NEXT_S, run_name
from fleetward_collector.steps import MALFORMED_CALL, Step, StepKind
from fleetward_collector.transcripts.reader import (
    Row,
    TranscriptReader,
    digest_of,
    objects,
    part,
    time_of,
)
from fleetward_core.events import Phase

_NOT_TOOLS = ("system", "message", "recall", "change_agent_state", "condensation", "null")
_NOT_RESULTS = ("null", "agent_state_changed", "recall")
_STILL_RUNNING = "-1"


class OpenHandsReader(TranscriptReader):
    client = "openhands"

    def __init__(self, file: Path, conversation: str | None = None, task: str = client) -> None:
        super().__init__(file, conversation)
        self._task = task
        self._actions: BoundedMap[Step] = BoundedMap(1000)
        self._started_at: float | None = None
        if file.parent.name == "events":  # its own store keeps a file for each event
            self.conversation = text(file.parent.parent.name)

    @staticmethod
    def recognises(row: Row) -> bool:
        return "source" in row and isinstance(row.get("action") or row.get("observation"), str)

    def read(self, row: Row) -> Iterator[Step]:
        if not self.recognises(row):
            return
        self.at = time_of(row.get("timestamp")) or self.at
        self._started_at = self._started_at or self.at
        self.conversation = self.conversation or run_name(self._task, self.at)
        if "observation" in row:
            yield from self._observation(row)
        elif row["source"] == "agent":
            yield from self._action(row, part(row, "args"))
        elif (row["source"], row["action"]) == ("user", "message"):
            yield self.step(StepKind.PROMPT, message=part(row, "args").get("content"))

    def end(self, ok: bool | None) -> Step:
        return self.step(StepKind.RUN_ENDED, self.at + NEXT_S, started_at=self._started_at, ok=ok)

    def _action(self, row: Row, arguments: Row) -> Iterator[Step]:
        call = part(row, "tool_call_metadata")
        if response := part(call, "model_response"):  # its calls all repeat it
            key, usage = response.get("id"), model_usage(response)
            yield self.step(StepKind.MODEL_CALL, key=key, ok=True, phase=Phase.TOOL, **usage)
        if row["action"] in ("finish", "reject"):
            yield self.end(ok=row["action"] == "finish")
        elif row["action"] == "message" and arguments.get("wait_for_response"):
            yield self.step(StepKind.TURN_ENDED, message=arguments.get("content"))
        elif row["action"] not in _NOT_TOOLS:
            # The thought before a call is worded anew each time, even in a loop.
            wanted = {key: value for key, value in arguments.items() if key != "thought"}
            tool = call.get("function_name") or row["action"]
            started = self.step(
                StepKind.TOOL_STARTED,
                call=row.get("id"),
                tool=tool,
                arguments=wanted or arguments,
                timeout_s=row.get("timeout"),
                # An empty command reads more of the one that is still running.
                waits=(row["action"] == "run" and arguments.get("command") == "") or None,
            )
            self._actions.put(str(row.get("id")), started)
            yield started

    def _observation(self, row: Row) -> Iterator[Step]:
        kind, extras, result = row["observation"], part(row, "extras"), row.get("content")
        started = self._actions.get(str(row.get("cause")))
        tool = started.tool if started else part(row, "tool_call_metadata").get("function_name")
        if kind == "agent_state_changed" and extras.get("agent_state") in ("error", "stopped"):
            yield self.end(ok=False)
        elif kind == "user_rejected":
            yield self.step(StepKind.TOOL_SKIPPED, call=row.get("cause"), tool=tool)
        elif kind == "error" and not tool:  # the model's answer gave no action
            yield self.step(StepKind.TOOL_CALL, tool=MALFORMED_CALL, result=result, ok=False)
        elif kind not in _NOT_RESULTS and tool:
            if images := extras.get("screenshot") or extras.get("image_urls"):
                result = f"{result}\n{digest_of(images)}"
            exit_code = text(part(extras, "metadata").get("exit_code", extras.get("exit_code")))
            refused = kind == "error" or (kind != "run" and str(result).startswith("ERROR:"))
            yield self.step(
                StepKind.TOOL_CALL,
                key=row.get("id"),
                call=row.get("cause"),
                started_at=started and started.at,
                tool=tool,
                arguments=started.arguments if started else extras.get("command"),
                result=result,
                ok=not refused and exit_code in (None, "0", _STILL_RUNNING),
                waits=exit_code == _STILL_RUNNING,
            )


def is_evaluation(document: Row) -> bool:
    return "instance_id" in document and isinstance(document.get("history"), list)


def read_evaluation(document: Row) -> Iterator[Step]:
    """One line of an evaluation's output. Old versions keep its events in pairs."""
    stream = OpenHandsReader(Path(), task=text(document["instance_id"]) or "openhands")
    steps = [
        step
        for entry in document["history"]
        for row in objects(entry if isinstance(entry, list) else [entry])
        for step in stream.read(row)
    ]
    yield from steps
    if steps and steps[-1].kind != StepKind.RUN_ENDED:
        yield stream.end(ok=False if document.get("error") else None)
