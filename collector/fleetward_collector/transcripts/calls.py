"""The base class of readers whose transcript has a tool call and its result in separate rows."""

from pathlib import Path
from typing import Any

from fleetward_collector.bounded import BoundedMap
from fleetward_collector.steps import Step, StepKind
from fleetward_collector.transcripts.reader import TranscriptReader


class CallPairingReader(TranscriptReader):
    def __init__(self, file: Path, conversation: str | None = None) -> None:
        super().__init__(file, conversation)
        self._calls = BoundedMap[Step](1000)

    def subagent_files(self) -> list[Path]:
        return []

    def call_started(self, key: Any, tool: Any, arguments: Any) -> Step:
        call = self.step(StepKind.TOOL_STARTED, key=key, tool=tool, arguments=arguments)
        self._calls.put(str(key), call)
        return call

    def call_ended(self, key: Any, result: Any, ok: bool | None, waits: bool = False) -> Step:
        """`ok` is None for a call that was declined or cancelled."""
        started = self._calls.get(str(key))
        call = {"key": key, "started_at": started and started.at, "tool": started and started.tool}
        if ok is None:
            return self.step(StepKind.TOOL_SKIPPED, None, **call)
        outcome = {"arguments": started and started.arguments, "result": result, "waits": waits}
        return self.step(StepKind.TOOL_CALL, None, ok=ok, **call, **outcome)
