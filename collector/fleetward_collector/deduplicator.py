"""Counts an event once when a client's telemetry, hooks and transcript all report it.

Where they share no id, a duplicate is a similar event from another source at nearly the same time.
It is given the id and time of the first report, and the store keeps only that one.
"""

from dataclasses import dataclass

from fleetward_collector.bounded import BoundedMap
from fleetward_collector.clients import CLIENTS
from fleetward_collector.steps import HOOK_SCOPE, TRANSCRIPT_SCOPE
from fleetward_core.events import EventKind, Origin, TelemetryEvent, digest

_APART_S = 3
_SAME_END_S = 1
_FOLLOWED_FOR_S = 600  # after a transcript's latest step, more are expected
_TELEMETRY = "telemetry"
_CALLS = (EventKind.MODEL_CALL, EventKind.TOOL_CALL, EventKind.TOOL_STARTED)
_HAVE_EVERY_END = frozenset(client.name for client in CLIENTS if client.transcript_has_every_end)
_CALLS_HAVE_NO_ID = frozenset(client.name for client in CLIENTS if not client.tool_calls_have_ids)


@dataclass(slots=True)
class _Occurrence:
    id: int
    at: float
    sources: list[str]
    lacks_result: bool


class Deduplicator:
    """Remembers recent events, to give their duplicates the same id."""

    def __init__(self) -> None:
        self._by_id: BoundedMap[_Occurrence] = BoundedMap(50_000)
        self._by_similarity: BoundedMap[list[_Occurrence]] = BoundedMap(50_000)
        self._transcribed_at: BoundedMap[float] = BoundedMap()  # by run, while it is followed live

    def is_left_to_transcript(self, event: TelemetryEvent, scope: str) -> bool:
        """Whether this is telemetry's end of a turn, which a followed transcript will also report.

        The first report is the one that is kept, and only the transcript's has the turn's answer
        or the client's words for its error. An end with no outcome may be an interrupt, which not
        every transcript has.
        """
        if event.kind != EventKind.TURN_ENDED or _source(scope) != _TELEMETRY:
            return False
        read_at = self._transcribed_at.get(str(event.run))
        is_followed = read_at is not None and event.occurred_at - read_at < _FOLLOWED_FOR_S
        return is_followed and (event.ok is not None or event.client in _HAVE_EVERY_END)

    def merge(self, event: TelemetryEvent, scope: str) -> None:
        source = _source(scope)
        is_live_step = event.origin != Origin.IMPORT and event.phase is not None
        if source == TRANSCRIPT_SCOPE and is_live_step:
            self._transcribed_at.put(str(event.run), event.occurred_at)
        if event.client in _CALLS_HAVE_NO_ID:
            event.call_id = None  # its key is not the same at a call's start and at its end
        own_id = str(event.id)
        first = self._by_id.get(own_id)
        # A hook is timed by its arrival. Between other sources, an id recurs only by chance.
        if first and abs(first.at - event.occurred_at) > _APART_S:
            first = first if HOOK_SCOPE in (source, *first.sources) else None
        first = first or self._find_duplicate(event, source) or self._remember(event)
        if source not in first.sources:
            first.sources.append(source)
        self._by_id.put(own_id, first)
        event.id, event.occurred_at = first.id, first.at
        if first.lacks_result and event.result_sketch is not None:
            # Some telemetry has only a result's size. A transcript has its text, but comes later.
            first.lacks_result = False
            event.id, event.kind = digest(first.id, "result"), EventKind.TOOL_RESULT
            event.phase = event.started_at = event.output_size = None

    def _find_duplicate(self, event: TelemetryEvent, source: str) -> _Occurrence | None:
        is_call = event.kind in (EventKind.TOOL_CALL, EventKind.TOOL_STARTED)
        if is_call and event.client not in _CALLS_HAVE_NO_ID:
            return None
        if event.kind == EventKind.RUN_STARTED and not event.subagent:
            return None
        # A sub-agent's end is in its own transcript and in its parent's. If it was stopped, both
        # are kept, since its last call can end between the two.
        comes_twice = event.kind == EventKind.TURN_ENDED and event.subagent and event.ok is not None
        # Each source reports in order, so the duplicate is the first that it has not reported yet.
        unmatched = (
            occurrence
            for shift in (-1, 0, 1)
            for occurrence in self._by_similarity.get(_similarity_key(event, shift)) or ()
            if (apart_s := abs(occurrence.at - event.occurred_at)) <= _APART_S
            and (source not in occurrence.sources or (comes_twice and apart_s <= _SAME_END_S))
        )
        return next(unmatched, None)

    def _remember(self, event: TelemetryEvent) -> _Occurrence:
        lacks_result = event.kind == EventKind.TOOL_CALL and event.result_sketch is None
        occurrence = _Occurrence(event.id, event.occurred_at, [], lacks_result)
        key = _similarity_key(event)
        self._by_similarity.put(key, [*(self._by_similarity.get(key) or [])[-99:], occurrence])
        return occurrence


def _source(scope: str) -> str:
    return scope if scope in (HOOK_SCOPE, TRANSCRIPT_SCOPE) else _TELEMETRY


def _similarity_key(event: TelemetryEvent, shift: int = 0) -> str:
    traits: tuple[object, ...] = (event.name,)
    if event.kind == EventKind.MODEL_CALL:  # one with no phase is a side call
        traits = (event.ok, event.input_tokens, event.output_tokens, event.phase is None)
    # Not every source says which sub-agent made a call.
    owner = event.conversation if event.kind in _CALLS else event.run
    return f"{owner} {event.kind} {traits} {event.occurred_at // _APART_S + shift}"
