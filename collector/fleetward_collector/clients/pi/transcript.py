"""Reads pi's transcript, which has a row for each message."""

from collections.abc import Iterator

from fleetward_collector.dialects.base import count, status_in, text
from fleetward_collector.steps import Step, StepKind, project_of
from fleetward_collector.transcripts.calls import CallPairingReader
from fleetward_collector.transcripts.reader import (
    JUST_BEFORE_S,
    Row,
    objects,
    part,
    result_in,
    time_of,
    words,
)
from fleetward_core.events import Phase


class PiTranscript(CallPairingReader):
    client = "pi"

    @staticmethod
    def recognises(row: Row) -> bool:
        return row.get("type") == "session" and {"id", "cwd", "timestamp"} <= row.keys()

    def read(self, row: Row) -> Iterator[Step]:
        self.at, message = time_of(row.get("timestamp")) or self.at, part(row, "message")
        if self.recognises(row):
            self.conversation, self.project = text(row["id"]), project_of(row["cwd"])
            self.began_at, self.records_every_end = self.at, True
        elif self.at < (self.began_at or 0):
            return  # a fork has copied this row
        elif row.get("type") == "compaction":
            yield self.step(StepKind.COMPACTION, key=row.get("id"), ok=True)
        elif message.get("role") == "user":
            yield self.step(
                StepKind.PROMPT, key=row.get("id"), message=words(message.get("content"))
            )
        elif message.get("role") == "assistant":
            yield from self._answer(row.get("id"), message)
        elif message.get("role") == "toolResult":
            result, failed = result_in(message.get("content")), bool(message.get("isError"))
            is_aborted = failed and str(result).endswith(("Command aborted", "Operation aborted"))
            yield self.call_ended(
                message.get("toolCallId"), result, None if is_aborted else not failed
            )

    def _answer(self, key: object, message: Row) -> Iterator[Step]:
        reason, usage = message.get("stopReason"), part(message, "usage")
        before = max(self.at - JUST_BEFORE_S, 0)
        if reason == "aborted":
            yield self.step(StepKind.TURN_ENDED, key=key)
            return
        if reason == "error":  # a retry, if there is one, opens the turn again
            error = message.get("errorMessage")
            status = status_in(f"status {error}") or status_in(error)
            yield self.step(StepKind.MODEL_CALL, before, key=key, ok=False, status_code=status)
            yield self.step(
                StepKind.TURN_ENDED, key=key, ok=False, message=error, status_code=status
            )
            return
        calls = [one for one in objects(message.get("content")) if one.get("type") == "toolCall"]
        yield self.step(
            StepKind.MODEL_CALL,
            before,
            key=key,
            ok=True,
            phase=Phase.TOOL if calls else Phase.UNKNOWN,
            model=message.get("model"),
            input_tokens=count(*map(usage.get, ("input", "cacheRead", "cacheWrite"))),
            cached_tokens=usage.get("cacheRead"),
            cache_write_tokens=usage.get("cacheWrite"),
            output_tokens=usage.get("output"),
            cost_usd=part(usage, "cost").get("total") or None,
        )
        for call in calls:
            yield self.call_started(call.get("id"), call.get("name"), call.get("arguments"))
        if not calls:
            yield self.step(
                StepKind.TURN_ENDED, key=key, ok=True, message=words(message.get("content"))
            )
