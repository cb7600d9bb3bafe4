"""Finds the transcript of each pane's agent. A match that is in doubt is reported, not made."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psutil

from fleetward_collector.bounded import BoundedMap
from fleetward_collector.clients import READERS
from fleetward_collector.panes.tracker import PaneTracker
from fleetward_collector.transcripts.locator import (
    CONVERSATION_ID,
    Listing,
    TranscriptLocator,
    list_files,
    written_at,
)
from fleetward_collector.transcripts.matching import Candidate, UnmatchedPane, letters, match
from fleetward_collector.transcripts.tail import TranscriptTail
from fleetward_core.text import inert
from fleetward_terminal.processes import AgentProcess
from fleetward_terminal.tmux import Tmux, TmuxError

UNREADABLE = (psutil.Error, OSError, TmuxError)

_RECHECK_S = 6  # a pane that has its transcript seldom changes it


def search_problem(instance: str, error: Exception) -> str | None:
    """None if the agent or the file has only just gone."""
    if isinstance(error, psutil.NoSuchProcess | FileNotFoundError):
        return None
    return inert(f"the transcript of {instance} cannot be looked for: {error}")


@dataclass
class TranscriptMatch:
    """One agent in one pane, and what is known of its conversation."""

    tracker: PaneTracker
    agent: AgentProcess
    place: TranscriptLocator
    conversation: str | None = None
    file: Path | None = None
    is_told: bool = False  # by its process, its hooks or its bound telemetry, and not its screen
    in_doubt_since: float | None = None  # more than one pairing has fitted it since then
    problem: str | None = None  # why the last search for its transcript failed

    def tell(self, conversation: str | None, file: Path | None = None) -> None:
        if conversation and CONVERSATION_ID.fullmatch(conversation):
            if conversation != self.conversation:
                self.conversation, self.file = conversation, None
            self.file, self.is_told, self.in_doubt_since = file or self.file, True, None


class TranscriptFinder:
    def __init__(self, tmux: Tmux | None) -> None:
        self._tmux = tmux
        self._previews: BoundedMap[tuple[TranscriptTail, Candidate]] = BoundedMap(1000)
        self._rechecked_at = 0.0

    def find(self, seats: list[TranscriptMatch], now: float) -> None:
        living = [seat for seat in seats if seat.agent.is_alive()]
        is_round = now - self._rechecked_at >= _RECHECK_S
        self._rechecked_at = now if is_round else self._rechecked_at
        due = [seat for seat in living if is_round or seat.file is None]
        for seat in due:
            seat.problem = None
            try:
                seat.tell(seat.place.own_conversation())
                if seat.is_told and seat.conversation and not (seat.file and seat.file.exists()):
                    files = seat.place.files_of(seat.conversation)
                    seat.file = max(files, key=written_at, default=seat.file)
            except UNREADABLE as error:
                seat.problem = search_problem(seat.tracker.instance, error)
        taken = {seat.file for seat in living}
        self._by_screens([seat for seat in due if not seat.is_told], taken, now)

    def _by_screens(
        self, seats: list[TranscriptMatch], taken: set[Path | None], now: float
    ) -> None:
        listing = cache(list_files)  # a fleet shares its folders
        try:
            offered = [(seat, list(_offered(seat, taken, listing))) for seat in seats]
            owners = {file: seat for seat, files in offered for file in files}
            previews = {file: self._preview(file, seat, now) for file, seat in owners.items()}
            # Screens are read after files, so that whatever a file says has had time to show.
            claimants = [
                self._claimant(seat, [previews[file][1] for file in files])
                for seat, files in offered
                if files
            ]
        except UNREADABLE as error:
            for seat in seats:
                seat.problem = search_problem(seat.tracker.instance, error)
            return  # without one of the panes, its transcript could pass for another's
        for file, (tail, _) in previews.items():
            owners[file].problem = owners[file].problem or tail.problem
        if not all(tail.caught_up for tail, _ in previews.values()):
            return
        verdicts = match(claimants)
        for seat in seats:
            verdict = verdicts.get(seat.tracker.instance, [])
            if isinstance(verdict, list):
                in_doubt = verdict and seat.file is None
                seat.in_doubt_since = (seat.in_doubt_since or now) if in_doubt else None
            else:
                seat.conversation, seat.file, seat.in_doubt_since = (
                    verdict.conversation,
                    verdict.file,
                    None,
                )

    def _preview(
        self, file: Path, seat: TranscriptMatch, now: float
    ) -> tuple[TranscriptTail, Candidate]:
        known = self._previews.get(str(file))
        tail, candidate = known or (
            TranscriptTail(file, READERS[seat.agent.profile.name]),
            Candidate(file),
        )
        self._previews.put(str(file), (tail, candidate))
        steps = tail.steps(now)
        candidate.began_at = candidate.began_at or tail.reader.began_at
        candidate.learn(steps)
        return tail, candidate

    def _claimant(self, seat: TranscriptMatch, candidates: list[Candidate]) -> UnmatchedPane:
        lines = self._tmux.history(seat.tracker.pane.id) if self._tmux else []
        reading = seat.tracker.reading
        echoes = [letters(line) for line in lines if seat.agent.profile.transcript.echo.match(line)]
        return UnmatchedPane(
            seat.tracker.instance,
            seat.place.started_at,
            echoes[:-1] if reading and reading.draft else echoes,  # a draft looks like a message
            letters("".join(lines)),
            candidates,
        )


def _offered(seat: TranscriptMatch, taken: set[Path | None], listing: Listing) -> Iterator[Path]:
    """A pane that has a transcript may have left it for a newer one, as after /clear."""
    since = written_at(seat.file) if seat.file else 0
    free = [f for f in seat.place.files_here(listing) if f not in taken and written_at(f) > since]
    yield from free
    if free and seat.file:
        yield seat.file
