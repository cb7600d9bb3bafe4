"""Tells from their screens which pane each transcript is, where no process says so itself.

A pane gets a transcript only if it shows that one's words, and no other pairing is left.
"""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from fleetward_collector.dialects.base import json_object
from fleetward_collector.steps import Step, StepKind

_NOT_WORDS = re.compile(r"[\W_]+")
_TELLING, _PHRASE = 12, 48  # the fewest and the most letters of a phrase
_RECENT_PHRASES, _KNOWN_PHRASES = 5, 1000


def letters(text: str) -> str:
    """What is left of a text however it is wrapped, boxed or marked up."""
    return _NOT_WORDS.sub("", text)


@dataclass(eq=False)
class Candidate:
    file: Path
    conversation: str | None = None
    began_at: float | None = None
    prompts: list[str] = field(default_factory=list)  # its last few
    phrases: list[str] = field(default_factory=list)  # from its commands and answers

    def learn(self, steps: Iterable[Step]) -> None:
        for step in steps:
            self.conversation, self.began_at = step.conversation, self.began_at or step.at
            call = json_object(step.arguments)
            said = letters(str(step.message or call.get("command") or call.get("cmd") or ""))
            if step.kind == StepKind.PROMPT:
                self.prompts = [*self.prompts, said][-_RECENT_PHRASES:]
            elif len(said) >= _TELLING:
                self.phrases.append(said[-_PHRASE:] if step.message else said[:_PHRASE])
        del self.phrases[:-_KNOWN_PHRASES]


@dataclass(frozen=True)
class UnmatchedPane:
    instance: str
    started_at: float
    echoes: list[str]  # the first line of each message on its screen, as letters
    screen: str  # as letters
    candidates: list[Candidate]


def match(claimants: list[UnmatchedPane]) -> dict[str, list[Candidate] | Candidate]:
    """For each pane its transcript, or else those that it could be, which may be none."""
    options = {claimant.instance: _options(claimant) for claimant in claimants}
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


def _options(claimant: UnmatchedPane) -> list[Candidate]:
    def shows(phrases: Iterable[str]) -> bool:
        return any(phrase in claimant.screen for phrase in phrases)

    prompted = (
        [one for one in claimant.candidates if _is_echo_of(echo, one.prompts[-1:])]
        for echo in reversed(claimant.echoes)
    )
    left = next(filter(None, prompted), None) or [
        one for one in claimant.candidates if shows(one.phrases[-_RECENT_PHRASES:])
    ]
    # A conversation that is older than the process is its own only if it was resumed.
    left = [one for one in left if (one.began_at or 0) >= claimant.started_at] or left
    told = Counter(words for one in left for words in {*one.phrases, *one.prompts})

    def stands_out(one: Candidate) -> bool:
        own_prompts = [prompt for prompt in one.prompts if told[prompt] == 1]
        return any(_is_echo_of(echo, own_prompts) for echo in claimant.echoes) or shows(
            phrase for phrase in one.phrases[-_RECENT_PHRASES:] if told[phrase] == 1
        )

    return list(filter(stands_out, left)) or left


def _is_echo_of(echo: str, prompts: list[str]) -> bool:
    is_telling = len(echo) >= _TELLING
    return bool(echo) and any(
        one.startswith(echo) if is_telling else one == echo for one in prompts
    )
