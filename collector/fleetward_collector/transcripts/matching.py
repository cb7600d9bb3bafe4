"""Matches panes to transcripts by comparing text, for agents whose process names none.

A pane gets a transcript only if it shows that transcript's text and no other pairing fits.
"""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from fleetward_collector.steps import Step, StepKind
from fleetward_core.content.json_values import json_object

_NOT_WORDS = re.compile(r"[\W_]+")
_SHORTEST_PHRASE, _LONGEST_PHRASE = 12, 48  # the fewest and the most letters of a phrase
_RECENT_PHRASES, _KNOWN_PHRASES = 5, 1000


def letters(text: str) -> str:
    """Keeps only letters and digits, so that wrapping, borders and markup do not matter."""
    return _NOT_WORDS.sub("", text)


@dataclass(eq=False)
class Candidate:
    """A transcript that may belong to a pane, with the recent text to look for on screens."""

    file: Path
    conversation: str | None = None
    began_at: float | None = None
    prompts: list[str] = field(default_factory=list)  # its last few
    phrases: list[str] = field(default_factory=list)  # from its commands and answers

    def learn(self, steps: Iterable[Step]) -> None:
        for step in steps:
            if step.subagent or step.kind == StepKind.CONTINUED:  # the screen does not show these
                continue
            self.conversation, self.began_at = step.conversation, self.began_at or step.at
            call = json_object(step.arguments)
            said = letters(str(step.message or call.get("command") or call.get("cmd") or ""))
            if step.kind == StepKind.PROMPT:
                self.prompts = [*self.prompts, said][-_RECENT_PHRASES:]
            elif len(said) >= _SHORTEST_PHRASE:
                self.phrases.append(
                    said[-_LONGEST_PHRASE:] if step.message else said[:_LONGEST_PHRASE]
                )
        del self.phrases[:-_KNOWN_PHRASES]


@dataclass(frozen=True)
class UnmatchedPane:
    """A pane's text, and the transcripts that may belong to it."""

    instance: str
    started_at: float
    echoes: list[str]  # the first line of each message on its screen, as letters
    screen: str  # as letters
    candidates: list[Candidate]


def match(panes: list[UnmatchedPane]) -> dict[str, list[Candidate] | Candidate]:
    """Maps each pane to its transcript, or to the list of those that remain possible."""
    options = {pane.instance: _options(pane) for pane in panes}
    settled: dict[str, Candidate] = {}
    while True:
        sole = {name: left[0] for name, left in options.items() if len(left) == 1}
        claims = Counter(sole.values())
        found = {name: candidate for name, candidate in sole.items() if claims[candidate] == 1}
        if not found:
            return {**options, **settled}
        settled |= found
        options = {
            name: [candidate for candidate in left if candidate not in found.values()]
            for name, left in options.items()
            if name not in found
        }


def _options(pane: UnmatchedPane) -> list[Candidate]:
    def shows(phrases: Iterable[str]) -> bool:
        return any(phrase in pane.screen for phrase in phrases)

    prompted = (
        [one for one in pane.candidates if _is_echo_of(echo, one.prompts[-1:])]
        for echo in reversed(pane.echoes)
    )
    left = next(filter(None, prompted), None) or [
        one for one in pane.candidates if shows(one.phrases[-_RECENT_PHRASES:])
    ]
    # A conversation that is older than the process belongs to it only if it was resumed.
    left = [one for one in left if (one.began_at or 0) >= pane.started_at] or left
    counts = Counter(words for one in left for words in {*one.phrases, *one.prompts})

    def stands_out(one: Candidate) -> bool:
        own_prompts = [prompt for prompt in one.prompts if counts[prompt] == 1]
        return any(_is_echo_of(echo, own_prompts) for echo in pane.echoes) or shows(
            phrase for phrase in one.phrases[-_RECENT_PHRASES:] if counts[phrase] == 1
        )

    return list(filter(stands_out, left)) or left


def _is_echo_of(echo: str, prompts: list[str]) -> bool:
    is_distinctive = len(echo) >= _SHORTEST_PHRASE
    return bool(echo) and any(
        one.startswith(echo) if is_distinctive else one == echo for one in prompts
    )
