"""What a client's prompts and tool calls mean, whichever of its sources reports them."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from fleetward_collector.dialects.base import number, prompt_of
from fleetward_collector.fingerprints import request_fields
from fleetward_core.content.json_values import json_object
from fleetward_core.events import Phase
from fleetward_core.records import Attributes


class Timeout(NamedTuple):
    """How long a tool may take before the client returns from it."""

    argument: str  # in milliseconds
    default_s: int | None = None


@dataclass(frozen=True, kw_only=True)
class Conventions:
    automatic_prompts: tuple[str, ...] = ()  # how the messages start that no person wrote
    notices: tuple[str, ...] = ()  # those of them that bring news, such as the end of a job
    asks_permission: bool = False  # after its transcript or hook has reported the call
    timeouts: Mapping[str, Timeout] = field(default_factory=dict)  # by tool
    # Whether the purpose of a call, given its tool and arguments, is to wait.
    is_wait: Callable[[str | None, Attributes], bool] = lambda tool, arguments: False

    def is_automatic(self, prompt: Any) -> bool:
        return isinstance(prompt, str) and prompt.lstrip().startswith(self.automatic_prompts)

    def prompt(self, said: Any, is_automatic: bool = False) -> dict[str, Any]:
        """The fields of the event for a message to the agent."""
        fields = prompt_of(said, is_automatic or self.is_automatic(said))
        is_news = isinstance(said, str) and said.lstrip().startswith(self.notices)
        return {**fields, "ok": True} if is_news else fields

    def waits(self, tool: str | None, arguments: Any) -> bool:
        return self.is_wait(tool, json_object(arguments))

    def tool_started(self, tool: str | None, arguments: Any) -> dict[str, Any]:
        """The fields of the event for a call's start. `arguments` is None if they are unknown."""
        fields = request_fields(tool, arguments)
        fields["deliberate_wait"] |= self.waits(tool, arguments)
        timeout_s = None if arguments is None else self._timeout_s(tool, json_object(arguments))
        return {**fields, "name": tool, "phase": Phase.TOOL, "amount": timeout_s}

    def _timeout_s(self, tool: str | None, arguments: Attributes) -> int | None:
        timeout = self.timeouts.get(tool or "", Timeout("timeout_ms"))
        milliseconds = number(arguments.get(timeout.argument))
        return math.ceil(milliseconds / 1000) if milliseconds else timeout.default_s
