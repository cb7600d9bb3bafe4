"""Works out whose thread each of Codex's log records belongs to, which the records do not say."""

from typing import NamedTuple

from fleetward_collector.bounded import BoundedMap
from fleetward_collector.clients.codex.conventions import SPAWN_TOOL
from fleetward_collector.dialects.base import flag, start_of, text
from fleetward_collector.steps import ATTRIBUTES, PREFIX, StepKind
from fleetward_core.content.json_values import json_object
from fleetward_core.records import Log

_SLACK_S = 0.05


class Owner(NamedTuple):
    conversation: str
    subagent: str | None = None
    parent: str | None = None  # the sub-agent that started this one
    is_side_job: bool = False  # such as writing the conversation's title


class ThreadIndex:
    """Remembers the threads that are no conversations of their own: sub-agents and side jobs."""

    def __init__(self) -> None:
        self._owners: BoundedMap[Owner] = BoundedMap()
        self._last_prompted: BoundedMap[str] = BoundedMap()  # by process
        self._starts: BoundedMap[list[tuple[float, str]]] = BoundedMap(2000)  # by process

    def owner_of(self, thread: str) -> Owner | None:
        """None for a side job whose conversation is unknown."""
        owner = self._owners.get(thread) or Owner(thread)
        return owner if owner.conversation else None

    def learn(self, log: Log) -> None:
        if log.name == PREFIX + StepKind.RUN_STARTED and log.service == "codex":
            fields = ("conversation", "subagent", "parent")
            root, thread, parent = (text(log.attributes.get(ATTRIBUTES[one])) for one in fields)
            if root and thread:
                self._owners.put(thread, Owner(root, thread, parent))
        elif log.name.startswith("codex.") and (
            thread := text(log.attributes.get("conversation.id"))
        ):
            self._learn_from_telemetry(log, thread)

    def _learn_from_telemetry(self, log: Log, thread: str) -> None:
        values = log.attributes
        if log.name == "codex.user_prompt" and self._owners.get(thread) is None:
            self._last_prompted.put(_process(log), thread)
        elif log.name == "codex.conversation_starts" and _writes_a_title(log):
            served = self._last_prompted.get(_process(log)) or ""
            self._owners.put(thread, Owner(served, is_side_job=True))
        elif log.name == "codex.conversation_starts":
            earlier = self._starts.get(_process(log)) or []
            self._starts.put(_process(log), [*earlier[-19:], (log.occurred_at, thread)])
        elif (
            log.name == "codex.tool_result"
            and str(values.get("tool_name")).endswith(SPAWN_TOOL)
            and flag(values.get("success"))
        ):
            owner = self._owners.get(thread) or Owner(thread)
            for child in self._spawned_by(log):
                if child != thread:
                    self._owners.put(child, Owner(owner.conversation, child, owner.subagent))

    def _spawned_by(self, result: Log) -> list[str]:
        """Some versions return no id. Then it is the thread that started during the call."""
        if named := text(json_object(result.attributes.get("output")).get("agent_id")):
            return [named]
        began_at = (start_of(result) or result.occurred_at) - _SLACK_S
        starts = self._starts.get(_process(result)) or []
        return [thread for at, thread in starts if began_at <= at <= result.occurred_at]


def _process(log: Log) -> str:
    return str(sorted(log.resource.items()))


def _writes_a_title(start: Log) -> bool:
    """That thread has no tools and may ask nobody."""
    values = start.attributes
    return (
        values.get("originator") == "codex-tui"
        and values.get("approval_policy") == "never"
        and values.get("sandbox_policy") == "read-only"
        and not values.get("mcp_servers")
    )
