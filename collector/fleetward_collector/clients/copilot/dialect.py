"""Maps Copilot CLI's spans to events. A turn's span, with its prompt, comes only at its end."""

from collections.abc import Iterator

from fleetward_collector.clients.copilot.conventions import CONVENTIONS, unwrapped
from fleetward_collector.dialects import base, turns
from fleetward_collector.dialects.base import Dialect, count, text
from fleetward_collector.fingerprints import fingerprints
from fleetward_core.events import EventKind, Origin, Phase, TelemetryEvent
from fleetward_core.records import Log, Span


class CopilotDialect(Dialect):
    needs_deduplication = True

    def recognises(self, record: Span | Log, origin: Origin) -> bool:
        return record.service == "github-copilot"

    def events(self, record: Span | Log, origin: Origin) -> Iterator[TelemetryEvent]:
        values = record.attributes
        conversation = text(values.get("gen_ai.conversation.id"))
        if conversation is None or not isinstance(record, Span):
            return
        event = base.event_maker(record, origin, "copilot", conversation)
        error = values.get("error.type")
        match values.get("gen_ai.operation.name"):
            case "chat":
                yield event(
                    EventKind.MODEL_CALL,
                    text(values.get("gen_ai.response.id")),
                    name=text(values.get("gen_ai.request.model")),
                    started_at=record.started_at,
                    phase=Phase.UNKNOWN,
                    ok=not error,
                    status_code=base.http_status(error),
                    input_tokens=count(values.get("gen_ai.usage.input_tokens")),
                    cached_tokens=count(values.get("gen_ai.usage.cache_read.input_tokens")),
                    output_tokens=count(values.get("gen_ai.usage.output_tokens")),
                )
            case "execute_tool":
                tool, arguments = (
                    text(values.get("gen_ai.tool.name")),
                    values.get("gen_ai.tool.call.arguments"),
                )
                output, failed, is_running = unwrapped(values.get("gen_ai.tool.call.result"))
                failed |= bool(error) or text(values.get("process.exit.code")) not in (None, "0")
                prints = fingerprints(tool, arguments, output, failed=failed)
                prints["deliberate_wait"] |= is_running or CONVENTIONS.waits(tool, arguments)
                yield event(
                    EventKind.TOOL_CALL,
                    text(values.get("gen_ai.tool.call.id")),
                    name=tool,
                    started_at=record.started_at,
                    phase=Phase.MODEL,
                    ok=not failed,
                    output_size=base.size_of(output),
                    **prints,
                )
            case "invoke_agent" if not record.parent_span_id:
                yield event(
                    **base.prompt_of(None), phase=Phase.MODEL, occurred_at=record.started_at
                )
                yield event(**(turns.failed(error) if error else turns.ended()))
