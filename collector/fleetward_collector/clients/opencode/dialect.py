"""Maps the spans of OpenCode's model and tool calls to events. The rest are about its insides."""

from collections.abc import Iterator
from functools import partial

from fleetward_collector.bounded import BoundedMap, CallKeys
from fleetward_collector.clients.opencode.calls import has_succeeded, is_unique, was_skipped
from fleetward_collector.dialects import base, turns
from fleetward_collector.dialects.base import Dialect, count, text
from fleetward_collector.fingerprints import fingerprints
from fleetward_collector.transcripts.reader import JUST_BEFORE_S, objects
from fleetward_core.content.json_values import json_object, json_value
from fleetward_core.events import EventKind, Origin, Phase, TelemetryEvent
from fleetward_core.records import Batch, Log, Span

_PARENT = "ai.request.headers.x-parent-session-id"
_FAILED = 2  # a span's status


class OpenCodeDialect(Dialect):
    needs_deduplication = True

    def __init__(self) -> None:
        self._keys = CallKeys()
        self._parents: BoundedMap[str] = BoundedMap()  # by session
        self._started_at: BoundedMap[float] = BoundedMap()  # by session and call

    def recognises(self, record: Span | Log, origin: Origin) -> bool:
        return record.service == "opencode"

    def events(self, record: Span | Log, origin: Origin) -> Iterator[TelemetryEvent]:
        session = text(record.attributes.get("session.id"))
        if session is None or not isinstance(record, Span):
            return
        if record.name == "ai.toolCall":
            yield from self._tool_call(record, session, self._event_maker(record, origin, session))
        elif record.name == "ai.streamText.doStream":
            yield from self._answer(record, session, self._event_maker(record, origin, session))

    def preview(self, batch: Batch) -> None:
        """Only a model call names a sub-agent's parent, and it ends after its tool calls."""
        for span in batch.spans:
            if span.service == "opencode" and (parent := text(span.attributes.get(_PARENT))):
                self._parents.put(str(span.attributes.get("session.id")), parent)

    def _event_maker(self, span: Span, origin: Origin, session: str) -> "partial[TelemetryEvent]":
        parent = self._parents.get(session)
        subagent = session if parent else None
        return base.event_maker(span, origin, "opencode", parent or session, subagent=subagent)

    def _tool_call(
        self, span: Span, session: str, event: "partial[TelemetryEvent]"
    ) -> Iterator[TelemetryEvent]:
        values = span.attributes
        key, tool = str(values.get("ai.toolCall.id")), text(values.get("ai.toolCall.name"))
        self._started_at.put(f"{session} {key}", span.started_at)
        if not is_unique(key):
            return  # it could not be matched with the transcript's, and would count twice
        result, error = json_object(values.get("ai.toolCall.result")), span.status_message or None
        call = partial(event, EventKind.TOOL_CALL, key, name=tool, started_at=span.started_at)
        if was_skipped(error, result.get("output")):
            yield call(phase=Phase.UNKNOWN)
            return
        ok, output = (
            span.status_code != _FAILED and has_succeeded(result),
            error or result.get("output"),
        )
        prints = fingerprints(tool, values.get("ai.toolCall.args"), output, failed=not ok)
        yield call(phase=Phase.MODEL, ok=ok, output_size=base.size_of(output), **prints)

    def _answer(
        self, span: Span, session: str, event: "partial[TelemetryEvent]"
    ) -> Iterator[TelemetryEvent]:
        values = span.attributes
        read, written = (count(values.get(f"ai.usage.{way}Tokens")) for way in ("input", "output"))
        if read is None:
            return  # an error or an interrupt, which its span does not tell apart
        calls = objects(json_value(values.get("ai.response.toolCalls")))
        # The span lasts until its tools have run, but the answer came before the first began.
        first_at = calls and self._started_at.get(f"{session} {calls[0].get('toolCallId')}")
        is_side_call = "ai.prompt.tools" not in values  # as for a title
        yield event(
            EventKind.MODEL_CALL,
            self._keys.key(span.id, session, read, written),
            occurred_at=(first_at or span.occurred_at) - JUST_BEFORE_S,
            started_at=span.started_at,
            name=text(values.get("ai.model.id")),
            phase=None if is_side_call else Phase.TOOL if calls else Phase.UNKNOWN,
            ok=True,
            input_tokens=read,
            cached_tokens=count(values.get("ai.usage.cachedInputTokens")),
            output_tokens=written,
        )
        if not (is_side_call or calls):
            yield event(**turns.ended(values.get("ai.response.text")), ok=True)
