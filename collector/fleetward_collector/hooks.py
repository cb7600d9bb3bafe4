"""Reads what `fleetward hook` hands over: who called it, and one of the three CLIs' payloads."""

import json
import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from fleetward_collector.clients.gemini import transcript as gemini
from fleetward_collector.dialects.base import number, text
from fleetward_collector.importing.documents import loads
from fleetward_collector.steps import Step, StepKind
from fleetward_collector.transcripts.locator import CONVERSATION_ID
from fleetward_collector.transcripts.reader import Row, part, time_of
from fleetward_core.errors import FleetwardError
from fleetward_terminal.processes import profile_of_command


@dataclass(frozen=True)
class Hook:
    name: str
    client: str
    conversation: str
    at: float
    group: int | None  # the process group of the agent that called it
    payload: Row

    @property
    def transcript(self) -> Path | None:
        """Only a file of this user's that is named after the conversation."""
        file = Path(str(self.payload.get("transcript_path")))
        named = CONVERSATION_ID.fullmatch(self.conversation) and self.conversation[:8] in file.name
        try:
            is_ours = file.is_absolute() and file.is_file() and file.stat().st_uid == os.getuid()
        except (OSError, ValueError):
            return None
        return file if named and is_ours and file.suffix in (".json", ".jsonl") else None

    def step(self, has_transcript: bool) -> Step:
        """A transcript tells more of a tool's end than a hook does, so that is left to it."""
        told = self.payload
        step = partial(
            Step,
            at=self.at,
            client=self.client,
            conversation=self.conversation,
            subagent=told.get("agent_id"),
        )
        call: Row = {
            "key": told.get("tool_use_id"),
            "tool": told.get("tool_name"),
            "arguments": told.get("tool_input"),
        }
        match self.name:
            case "UserPromptSubmit" | "BeforeAgent":
                return step(StepKind.PROMPT, message=told.get("prompt"))
            case "PreToolUse" | "BeforeTool":
                return step(StepKind.TOOL_STARTED, **call)
            # Codex's hook has no exit code, and would pass a failed command off as sound.
            case "PostToolUse" | "PostToolUseFailure" | "AfterTool" if not (
                has_transcript or self.client == "codex" or told.get("is_interrupt")
            ):
                result, ok = self._result()
                started_at = self.at - (number(told.get("duration_ms")) or 0) / 1000
                return step(StepKind.TOOL_CALL, started_at=started_at, result=result, ok=ok, **call)
            case "Stop" | "AfterAgent":
                said = told.get("last_assistant_message") or told.get("prompt_response")
                return step(StepKind.TURN_ENDED, key=told.get("turn_id"), ok=True, message=said)
            case "StopFailure":
                return step(StepKind.TURN_ENDED, ok=False)
            case "Interrupt":
                return step(StepKind.TURN_ENDED, key=told.get("turn_id"))
            case "SessionEnd":
                return step(StepKind.RUN_ENDED)
        return step(StepKind.NOTE, message=self.name)

    def _result(self) -> tuple[Any, bool]:
        if self.name == "AfterTool":
            response = part(self.payload, "tool_response")
            result, ok = gemini.unwrapped(self.payload.get("tool_name"), response.get("llmContent"))
            return result, ok and not response.get("error")
        failed = self.name == "PostToolUseFailure"
        return self.payload.get("error" if failed else "tool_response"), not failed


def parse_hook(body: bytes, now: float) -> Hook:
    ancestors, _, content = body.partition(b"\n")
    try:
        payload = part(loads(content))
        # The nearest agent is the caller. One further up only started that one.
        group = next((int(g) for g, words in loads(ancestors) if profile_of_command(words)), None)
    except (json.JSONDecodeError, TypeError, ValueError, AttributeError) as error:
        raise FleetwardError(f"the hook's payload is not valid JSON: {error}") from error
    name, conversation = text(payload.get("hook_event_name")), text(payload.get("session_id"))
    if name is None or conversation is None:
        raise FleetwardError("a hook's payload needs hook_event_name and session_id")
    at = time_of(payload.get("timestamp")) or now
    return Hook(name, _client(name, payload), conversation, at, group, payload)


def _client(name: str, payload: Row) -> str:
    file = str(payload.get("transcript_path")).rpartition("/")[2]
    if name.startswith(("Before", "After")) or file.startswith("session-"):
        return "gemini"
    return "codex" if "turn_id" in payload or file.startswith("rollout-") else "claude"
