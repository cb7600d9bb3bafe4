"""Works out from Claude Code's telemetry how a turn ended, which the turn's span does not say."""

from typing import Any, NamedTuple

from fleetward_collector.bounded import BoundedMap
from fleetward_collector.dialects import turns
from fleetward_core.records import Log, Span

_GIVES_UP_WITHIN_S = 1  # of the error of a request's last attempt


class _Request(NamedTuple):
    started_at: float
    ended_at: float
    is_final: bool
    error: Any
    status: Any


class TurnEndings:
    """Remembers each session's latest request and answer.

    A request's span comes before its turn's. The answer is a log record, which may come after both.
    """

    def __init__(self) -> None:
        self._requests: BoundedMap[_Request] = BoundedMap(2000)
        self._answers: BoundedMap[tuple[float, Any]] = BoundedMap(2000)

    def note_request(self, session: str, span: Span) -> None:
        values = span.attributes
        is_final = values.get("stop_reason") == "end_turn"
        error, status = values.get("error"), values.get("status_code")
        self._requests.put(
            session, _Request(span.started_at, span.occurred_at, is_final, error, status)
        )

    def note_answer(self, session: str, log: Log) -> None:
        self._answers.put(session, (log.occurred_at, log.attributes.get("response")))

    def ending(self, session: str, turn: Span) -> dict[str, Any]:
        """The fields of the event that ends the turn."""
        last, error_type = self._requests.get(session), turn.attributes.get("error.type")
        if last is None or last.ended_at < turn.started_at:
            return turns.failed(error_type) if error_type else turns.ended()
        gave_up = (
            last.error
            and turn.occurred_at - last.ended_at < _GIVES_UP_WITHIN_S
            and "abort" not in str(last.error).lower()  # Escape was pressed
        )
        if error_type or gave_up:
            return turns.failed(last.error or error_type, last.status)
        if not last.is_final:
            return turns.ended()
        at, answer = self._answers.get(session) or (0, None)
        is_its_answer = last.started_at <= at <= turn.occurred_at
        return {**turns.ended(answer if is_its_answer else None), "ok": True}
