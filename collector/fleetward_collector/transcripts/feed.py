"""Sends the steps in one conversation's transcript, and its sub-agents', to the store."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from fleetward_collector.clients import CLIENTS, READERS
from fleetward_collector.ingest import Ingest
from fleetward_collector.steps import TRANSCRIPT_SCOPE, Step, as_batch
from fleetward_collector.transcripts.subagents import OpenSubagents
from fleetward_collector.transcripts.tail import TranscriptTail
from fleetward_collector.transcripts.turn import Turn
from fleetward_core.events import Origin

# An older step is history: it counts in the totals, and the live loop never sees it.
FRESH_S = 20
_LIST_SUBAGENTS_EVERY_S = 5
# Telemetry and a transcript give one result different fingerprints. If either could arrive first,
# a loop would look varied, so transcript steps are delayed past the exporter's batching.
_LAG_BEHIND_TELEMETRY_S = 6
_TELEMETRY_VARIABLES = {
    "OTEL_RESOURCE_ATTRIBUTES",
    "OTEL_LOGS_EXPORTER",
    *(variable for client in CLIENTS for variable in client.telemetry_variables),
}


def lag_for(variables: Iterable[str]) -> float:
    """How long to hold the steps of an agent that has these in its environment."""
    return 0 if _TELEMETRY_VARIABLES.isdisjoint(variables) else _LAG_BEHIND_TELEMETRY_S


class TranscriptFeed:
    """Tails one conversation's transcript files, and tracks whether its turn is open."""

    def __init__(
        self,
        file: Path,
        client: str,
        conversation: str,
        instance: str | None,
        lag_s: float = 0,
        since: float = 0,
    ) -> None:
        """`instance` is the pane's, if it has one. Each step is held until it is `lag_s` old.

        `since` is when the process in that pane began.
        """
        self.file, self.conversation, self.instance = file, conversation, instance
        self.turn = Turn()
        self.subagents = OpenSubagents(since)
        self.stepped_at = 0.0  # the time of the latest step in any of its files
        self._client, self._lag_s = client, lag_s
        self._tails = {file: TranscriptTail(file, READERS[client], conversation)}
        self._waiting: list[tuple[float, Step]] = []  # with the time at which each is due
        self._listed_at = 0.0

    def problems(self) -> list[str]:
        return [tail.problem for tail in self._tails.values() if tail.problem]

    def export(self, ingest: Ingest, now: float, last: bool = False) -> None:
        """Reads and stores the steps that are due. If the store fails, they are kept for later."""
        origin = Origin.BOUND if self.instance else Origin.LOCAL
        store_is_failing = any(due_at <= now - FRESH_S for due_at, _ in self._waiting)
        if not store_is_failing:
            self._read(now, last)
        due = [step for due_at, step in self._waiting if last or due_at <= now]
        history = [step for step in due if now - step.at > FRESH_S]
        # The live loop must know of a running sub-agent, or would take its hang for its parent's.
        news = self.subagents.news_in(history) if self.instance else []
        fresh = [step for step in due if now - step.at <= FRESH_S]
        fresh += [replace(step, at=now, key=None) for step in news]
        self._submit(ingest, history, Origin.IMPORT)
        self._submit(ingest, fresh, origin)
        self._waiting = [one for one in self._waiting if not last and one[0] > now]

    def _read(self, now: float, last: bool) -> None:
        self._read_file(self.file, now, last)
        if last or now - self._listed_at >= _LIST_SUBAGENTS_EVERY_S:
            self._listed_at = now
            for file in self._tails[self.file].reader.subagent_files():
                if file not in self._tails:
                    self._tails[file] = TranscriptTail(file, READERS[self._client])
        for file in self._tails.keys() - {self.file}:
            self._read_file(file, now, last)
        self._waiting.sort(key=lambda waiting: waiting[0])

    def _read_file(self, file: Path, now: float, last: bool) -> None:
        tail = self._tails[file]
        steps = tail.steps(now)
        # A headless client exits at once after its answer, which a reader holds until a pause.
        steps += tail.reader.flush(final=False) if last else ()
        self._waiting += [(min(step.at, now) + self._lag_s, step) for step in steps]
        self.subagents.follow(steps)
        self.stepped_at = max([self.stepped_at, *(min(step.at, now) for step in steps)])
        if file == self.file:
            self.turn.follow(steps, now)
            self.turn.end_is_always_recorded = tail.reader.records_every_end

    def _submit(self, ingest: Ingest, steps: list[Step], origin: Origin) -> None:
        if steps:
            ingest.submit(as_batch(steps, TRANSCRIPT_SCOPE, self.instance), origin).result()
