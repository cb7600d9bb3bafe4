"""The base class that turns the payload of a client's hook into a step."""

from functools import partial
from pathlib import PurePath
from typing import Any, ClassVar

from fleetward_collector.dialects.base import number
from fleetward_collector.steps import Step, StepKind, project_of
from fleetward_collector.transcripts.reader import Row
from fleetward_core.actions import HookOperation

_ENDS_OF_TURN = ("Stop", "StopFailure", "Interrupt", "SessionEnd")


class HookReader:
    """Reads one payload. The defaults follow the hook format that most clients share."""

    # The client's own names for hook events, mapped to the shared names that `step` matches.
    event_aliases: ClassVar[dict[str, str]] = {}
    # The hook events whose output can do each operation, by the client's own names.
    operations: ClassVar[dict[HookOperation, tuple[str, ...]]] = {}

    def __init__(self, name: str, payload: Row) -> None:
        self.name = name  # of the hook event
        self.payload = payload

    def recognises(self) -> bool:
        """Whether the payload comes from this client. A payload does not name its sender."""
        return False

    @property
    def transcript_name(self) -> str:
        return PurePath(str(self.payload.get("transcript_path"))).name

    def tool_result(self) -> tuple[Any, bool] | None:
        """A finished tool's output and whether it succeeded, or None if the hook cannot say."""
        failed = self.name == "PostToolUseFailure"
        return self.payload.get("error" if failed else "tool_response"), not failed

    def final_message(self) -> Any:
        """The agent's last words in a turn that has ended."""
        return self.payload.get("last_assistant_message")

    def output(self, operation: HookOperation, text: str) -> Row | None:
        """What this hook prints to do that to its run, or None if it cannot."""
        if self.name not in self.operations.get(operation, ()):
            return None
        if operation == HookOperation.STOP:
            return {"continue": False, "stopReason": text}
        if operation == HookOperation.DENY:
            return self.denial(text)
        if self.is_end_of_turn:
            return {"decision": "block", "reason": text}
        return {"hookSpecificOutput": {"hookEventName": self.name, "additionalContext": text}}

    def denial(self, reason: str) -> Row:
        verdict = {"permissionDecision": "deny", "permissionDecisionReason": reason}
        return {"hookSpecificOutput": {"hookEventName": self.name, **verdict}}

    @property
    def is_about_call(self) -> bool:
        return "Tool" in self.name

    @property
    def is_prompt(self) -> bool:
        return self.event_aliases.get(self.name, self.name) == "UserPromptSubmit"

    @property
    def is_end_of_turn(self) -> bool:
        return self.event_aliases.get(self.name, self.name) in _ENDS_OF_TURN

    def step(self, client: str, conversation: str, at: float, has_transcript: bool) -> Step:
        """The end of a tool call is left to the transcript, if any, which has more detail."""
        payload = self.payload
        step = partial(
            Step, at=at, client=client, conversation=conversation, subagent=payload.get("agent_id")
        )
        call: Row = {
            "key": payload.get("tool_use_id"),
            "tool": payload.get("tool_name"),
            "arguments": payload.get("tool_input"),
        }
        match self.event_aliases.get(self.name, self.name):
            case "UserPromptSubmit":
                # A hook's folder follows a `cd`. A transcript has the one that the run began in.
                project = None if has_transcript else project_of(payload.get("cwd"))
                return step(StepKind.PROMPT, message=payload.get("prompt"), project=project)
            case "PreToolUse":
                return step(StepKind.TOOL_STARTED, **call)
            case "PostToolUse" | "PostToolUseFailure" if not (
                has_transcript or payload.get("is_interrupt")
            ) and (outcome := self.tool_result()):
                result, ok = outcome
                started_at = at - (number(payload.get("duration_ms")) or 0) / 1000
                return step(StepKind.TOOL_CALL, started_at=started_at, result=result, ok=ok, **call)
            case "Stop":
                message = self.final_message()
                return step(
                    StepKind.TURN_ENDED, key=payload.get("turn_id"), ok=True, message=message
                )
            case "StopFailure":
                error = self.final_message() or payload.get("error")
                return step(StepKind.TURN_ENDED, ok=False, message=error)
            # Not RUN_STARTED, since no hook reports the end of a sub-agent that is stopped. A
            # transcript reports both, and knows the sub-agent's job and parent.
            case "SubagentStart" if payload.get("agent_id") and not has_transcript:
                return step(StepKind.CONTINUED)
            case "SubagentStop" if payload.get("agent_id") and payload.get("agent_type"):
                return step(StepKind.TURN_ENDED, ok=True, message=self.final_message())
            case "Interrupt":
                return step(StepKind.TURN_ENDED, key=payload.get("turn_id"))
            case "SessionEnd":
                return step(StepKind.RUN_ENDED)
        return step(StepKind.NOTE, message=self.name)
