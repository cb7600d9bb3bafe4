"""Counts a thing once when a client's telemetry, its hooks and its transcript all tell of it.

Where they share no id, a twin is the same sort of event, from another source, at nearly the same
time. It is given the id and time of the first telling, and the store keeps only that.
"""

from dataclasses import dataclass

from fleetward_collector.bounded import BoundedMap
from fleetward_collector.clients import CLIENTS
from fleetward_collector.steps import HOOK_SCOPE
from fleetward_core.events import Event, EventKind

_APART_S = 3
_CALLS_HAVE_NO_ID = frozenset(client.name for client in CLIENTS if not client.tool_calls_have_ids)


@dataclass(slots=True)
class _Occurrence:
    id: int
    at: float
    sources: list[str]


class Deduplicator:
    def __init__(self) -> None:
        self._by_id: BoundedMap[_Occurrence] = BoundedMap(50_000)
        self._by_likeness: BoundedMap[list[_Occurrence]] = BoundedMap(50_000)

    def merge(self, event: Event, source: str) -> None:
        own_id = str(event.id)
        first = self._by_id.get(own_id)
        # A hook is timed by its arrival. Between other sources, an id recurs only by chance.
        if first and abs(first.at - event.occurred_at) > _APART_S:
            first = first if HOOK_SCOPE in (source, *first.sources) else None
        first = first or self._twin(event, source) or self._remember(event)
        if source not in first.sources:
            first.sources.append(source)
        self._by_id.put(own_id, first)
        event.id, event.occurred_at = first.id, first.at

    def _twin(self, event: Event, source: str) -> _Occurrence | None:
        is_call = event.kind in (EventKind.TOOL_CALL, EventKind.TOOL_STARTED)
        if is_call and event.client not in _CALLS_HAVE_NO_ID:
            return None
        # Each source tells things in order, so the twin is the first that it has not told yet.
        untold = (
            telling
            for shift in (-1, 0, 1)
            for telling in self._by_likeness.get(_likeness(event, shift)) or ()
            if source not in telling.sources and abs(telling.at - event.occurred_at) <= _APART_S
        )
        return next(untold, None)

    def _remember(self, event: Event) -> _Occurrence:
        telling, likeness = _Occurrence(event.id, event.occurred_at, []), _likeness(event)
        self._by_likeness.put(likeness, [*(self._by_likeness.get(likeness) or [])[-99:], telling])
        return telling


def _likeness(event: Event, shift: int = 0) -> str:
    looks: tuple[object, ...] = (event.name,)
    if event.kind == EventKind.MODEL_CALL:  # one with no phase is a side call
        looks = (event.ok, event.input_tokens, event.output_tokens, event.phase is None)
    return f"{event.conversation} {event.kind} {looks} {event.occurred_at // _APART_S + shift}"
