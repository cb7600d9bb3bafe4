"""Finds the transcript of each pane's agent. An ambiguous match is reported and not used."""

from collections.abc import Iterator
from contextlib import suppress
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
from fleetward_terminal.tmux import TmuxError

UNREADABLE = (psutil.Error, OSError, TmuxError)

RECHECK_S = 6  # a pane that has its transcript seldom changes it


def search_problem(instance: str, error: Exception) -> str | None:
    """Describes a failed search, or returns None if the agent or the file has just gone."""
    if isinstance(error, psutil.NoSuchProcess | FileNotFoundError):
        return None
    return inert(f"the transcript of {instance} cannot be looked for: {error}")


@dataclass
class TranscriptPairing:
    """An agent in a pane, and the conversation and transcript that it has been matched to."""

    tracker: PaneTracker
    agent: AgentProcess
    locator: TranscriptLocator
    conversation: str | None = None
    file: Path | None = None
    is_identified: bool = False  # by its process, hooks or bound telemetry, not by its screen
    announced: str | None = None  # the conversation whose start in the pane is stored
    ambiguous_since: float | None = None  # since when more than one transcript has fitted it
    problem: str | None = None  # why the last search for its transcript failed
    is_current: bool = True  # its agent runs, or did at the last poll and has left steps to read
    _was_alive: bool = True

    def update(self) -> None:
        is_alive = self.agent.is_alive()
        self.is_current, self._was_alive = is_alive or self._was_alive, is_alive

    def identify(self, conversation: str | None, file: Path | None = None) -> None:
        if conversation and CONVERSATION_ID.fullmatch(conversation):
            if conversation != self.conversation:
                self.conversation, self.file = conversation, None
            self.file, self.is_identified, self.ambiguous_since = file or self.file, True, None


class TranscriptFinder:
    """Asks each agent's process for its conversation, or else compares screens with files."""

    def __init__(self) -> None:
        self._previews: BoundedMap[tuple[TranscriptTail, Candidate]] = BoundedMap(1000)
        self._rechecked_at = 0.0

    def find(self, pairings: list[TranscriptPairing], now: float) -> None:
        living = [pairing for pairing in pairings if pairing.is_current]
        is_recheck_due = now - self._rechecked_at >= RECHECK_S
        self._rechecked_at = now if is_recheck_due else self._rechecked_at
        due = [pairing for pairing in living if is_recheck_due or pairing.file is None]
        for pairing in due:
            pairing.problem = None
            try:
                with suppress(psutil.NoSuchProcess, ProcessLookupError):  # its file outlives it
                    pairing.identify(pairing.locator.own_conversation())
                if (
                    pairing.is_identified
                    and pairing.conversation
                    and not (pairing.file and pairing.file.exists())
                ):
                    files = pairing.locator.files_of(pairing.conversation)
                    pairing.file = max(files, key=written_at, default=pairing.file)
            except UNREADABLE as error:
                pairing.problem = search_problem(pairing.tracker.instance, error)
        taken = {pairing.file for pairing in living}
        self._match_by_screens(
            [pairing for pairing in due if not pairing.is_identified], taken, now
        )

    def _match_by_screens(
        self, pairings: list[TranscriptPairing], taken: set[Path | None], now: float
    ) -> None:
        listing = cache(list_files)  # a fleet shares its folders
        try:
            offered = [
                (pairing, list(_candidate_files(pairing, taken, listing))) for pairing in pairings
            ]
            owners = {file: pairing for pairing, files in offered for file in files}
            previews = {file: self._preview(file, pairing, now) for file, pairing in owners.items()}
            # Screens are read after files, so that whatever is in a file has had time to show.
            panes = [
                self._unmatched_pane(pairing, [previews[file][1] for file in files])
                for pairing, files in offered
                if files
            ]
        except UNREADABLE as error:
            for pairing in pairings:
                pairing.problem = search_problem(pairing.tracker.instance, error)
            return  # with a pane left out, its transcript could be matched to another
        for file, (tail, _) in previews.items():
            owners[file].problem = owners[file].problem or tail.problem
        if not all(tail.caught_up for tail, _ in previews.values()):
            return
        verdicts = match(panes)
        for pairing in pairings:
            verdict = verdicts.get(pairing.tracker.instance, [])
            if isinstance(verdict, list):
                is_ambiguous = verdict and pairing.file is None
                pairing.ambiguous_since = (pairing.ambiguous_since or now) if is_ambiguous else None
            else:
                pairing.conversation, pairing.file, pairing.ambiguous_since = (
                    verdict.conversation,
                    verdict.file,
                    None,
                )

    def _preview(
        self, file: Path, pairing: TranscriptPairing, now: float
    ) -> tuple[TranscriptTail, Candidate]:
        known = self._previews.get(str(file))
        tail, candidate = known or (
            TranscriptTail(file, READERS[pairing.agent.profile.name]),
            Candidate(file),
        )
        self._previews.put(str(file), (tail, candidate))
        steps = tail.steps(now)
        candidate.began_at = candidate.began_at or tail.reader.began_at
        candidate.learn(steps)
        return tail, candidate

    def _unmatched_pane(
        self, pairing: TranscriptPairing, candidates: list[Candidate]
    ) -> UnmatchedPane:
        lines = pairing.tracker.tmux.history(pairing.tracker.pane.id)
        reading = pairing.tracker.reading
        echoes = [
            letters(line) for line in lines if pairing.agent.profile.transcript.echo.match(line)
        ]
        if arguments := pairing.tracker.headless_arguments:  # it does not show its prompt
            echoes = [letters(word) for word in arguments]
        return UnmatchedPane(
            pairing.tracker.instance,
            pairing.locator.started_at,
            echoes[:-1] if reading and reading.draft else echoes,  # a draft looks like a message
            letters("".join(lines)),
            candidates,
        )


def _candidate_files(
    pairing: TranscriptPairing, taken: set[Path | None], listing: Listing
) -> Iterator[Path]:
    """The files that may be the pane's. It may have moved to a newer one, as after /clear."""
    written = pairing.locator.written_at
    since = written(pairing.file) if pairing.file else 0
    free = [f for f in pairing.locator.files_here(listing) if f not in taken and written(f) > since]
    yield from free
    if free and pairing.file:
        yield pairing.file
