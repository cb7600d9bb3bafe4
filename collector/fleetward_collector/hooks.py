"""Parses what `fleetward hook` posts: the calling processes and a client's hook payload."""

import json
import os
from dataclasses import dataclass, replace
from pathlib import Path

from fleetward_collector.clients import HOOK_READERS, READERS, profiles
from fleetward_collector.clients.hook_reader import HookReader
from fleetward_collector.dialects.base import run_of, text
from fleetward_collector.importing.documents import loads
from fleetward_collector.steps import Step
from fleetward_collector.transcripts.locator import CONVERSATION_ID
from fleetward_collector.transcripts.reader import Row, part, time_of
from fleetward_core.actions import HookOperation
from fleetward_core.errors import FleetwardError
from fleetward_terminal.processes import profile_of_command

_UNKNOWN_CLIENT = "unknown"
_ENDS_WITHIN_S = 1  # a client records the last call's result after its hook has returned


@dataclass(frozen=True)
class Hook:
    """One call of a client's hook."""

    name: str
    client: str
    conversation: str
    at: float
    group: int | None  # the process group of the agent that called it
    payload: Row

    @property
    def run(self) -> str:
        return run_of(self.conversation, text(self.payload.get("agent_id")))

    @property
    def transcript(self) -> Path | None:
        """The file that the payload names, if it is this user's and named for the conversation."""
        file = Path(str(self.payload.get("transcript_path")))
        named = CONVERSATION_ID.fullmatch(self.conversation) and self.conversation[:8] in file.name
        try:
            is_ours = file.is_absolute() and file.is_file() and file.stat().st_uid == os.getuid()
        except (OSError, ValueError):
            return None
        is_readable = self.client in READERS and file.suffix in (".json", ".jsonl")
        return file if named and is_ours and is_readable else None

    @property
    def is_about_call(self) -> bool:
        return self._reader.is_about_call

    @property
    def is_prompt(self) -> bool:
        return self._reader.is_prompt

    @property
    def is_end_of_turn(self) -> bool:
        return self._reader.is_end_of_turn

    def as_interrupt(self) -> "Hook":
        """The report of the turn that this hook has ended. A client sends none."""
        return replace(self, name="Interrupt", at=self.at + _ENDS_WITHIN_S)

    def output(self, operation: HookOperation, message: str) -> Row | None:
        return self._reader.output(operation, message)

    def step(self, has_transcript: bool) -> Step:
        return self._reader.step(self.client, self.conversation, self.at, has_transcript)

    @property
    def _reader(self) -> HookReader:
        return HOOK_READERS.get(self.client, HookReader)(self.name, self.payload)


def parse_hook(body: bytes, now: float) -> Hook:
    known = profiles()
    ancestors, _, content = body.partition(b"\n")
    try:
        payload = part(loads(content))
        # The nearest agent is the caller. One further up only started that one. Where a hook
        # cannot read commands, it gives only its parent's group.
        callers = (
            (int(g), profile.name if profile else _UNKNOWN_CLIENT)
            for g, words in loads(ancestors)
            if (profile := profile_of_command(words or [], known)) or words is None
        )
        group, caller = next(callers, (None, _UNKNOWN_CLIENT))
    except (json.JSONDecodeError, TypeError, ValueError, AttributeError) as error:
        raise FleetwardError(f"the hook's payload is not valid JSON: {error}") from error
    name, conversation = text(payload.get("hook_event_name")), text(payload.get("session_id"))
    if name is None or conversation is None:
        raise FleetwardError("a hook's payload needs hook_event_name and session_id")
    at = time_of(payload.get("timestamp")) or now
    return Hook(name, _client(name, payload) or caller, conversation, at, group, payload)


def _client(name: str, payload: Row) -> str | None:
    readers = {client: reader(name, payload) for client, reader in HOOK_READERS.items()}
    return next((client for client, reader in readers.items() if reader.recognises()), None)
