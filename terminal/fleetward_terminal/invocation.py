"""Records an agent's command line, and rewrites it to restart without the original prompt."""

import re
from dataclasses import dataclass, field, replace
from typing import Self

import psutil

from fleetward_terminal.processes import AgentProcess
from fleetward_terminal.profile import Pattern, Profile, ResumeOptions


@dataclass(frozen=True)
class Invocation:
    """An agent's command, folder and environment. Never stored, as it holds the agent's keys."""

    program: list[str]
    arguments: list[str]
    folder: str
    environment: dict[str, str] = field(repr=False)
    rules: ResumeOptions

    @classmethod
    def of(cls, agent: AgentProcess) -> Self | None:
        try:
            words, folder = agent.process.cmdline(), agent.process.cwd()
            environment = agent.process.environ()
        except (psutil.Error, OSError):
            return None
        is_program = [bool(agent.profile.program.search(word)) for word in words]
        # A process that rewrites its title leaves blanks, or nothing, where its options were.
        if (
            agent.profile.resume is None
            or not any(is_program)
            or "" in words[-1:]
            or not environment
        ):
            return None
        end = is_program.index(True) + 1
        return cls(words[:end], words[end:], folder, environment, agent.profile.resume)

    @property
    def command(self) -> list[str]:
        return [*self.program, *self.arguments]

    def afresh(self) -> Self | None:
        """The same command with only its options, or None if an option is unsafe or ambiguous."""
        options = _options(self.arguments, self.rules)
        if options is None or not set(self.rules.requires) <= set(options):
            return None
        return replace(self, arguments=options)

    def resuming(self, conversation: str | None) -> Self | None:
        """The command that resumes a conversation, or None if there is no safe one."""
        if conversation is None or (fresh := self.afresh()) is None:
            return None
        resume = [word.replace("{conversation}", conversation) for word in self.rules.arguments]
        return replace(fresh, arguments=[*resume, *fresh.arguments])


def headless_options(arguments: list[str], profile: Profile) -> list[str] | None:
    """A headless command's sub-command and options, or None if one is unsafe or ambiguous."""
    usual, own = profile.resume, profile.resume_headless
    if usual is None or own is None:
        return None
    both = {
        name: _either(getattr(usual, name), getattr(own, name))
        for name in ("switches", "valued", "dropped")
    }
    return _options(
        arguments, usual.model_copy(update={**both, "refused": own.refused}), profile.headless
    )


def _either(one: Pattern, other: Pattern) -> Pattern:
    parts = (each.pattern.removeprefix("(?x)") for each in (one, other))
    return re.compile("|".join(parts), re.VERBOSE)  # no option has a space in its name


def _options(
    arguments: list[str], rules: ResumeOptions, subcommand: Pattern | None = None
) -> list[str] | None:
    kept, rest = [], list(arguments)
    while rest and (word := rest.pop(0)) != "--":
        name, has_value, _ = word.partition("=")
        if rules.refused.fullmatch(name):
            return None
        if not word.startswith("-"):
            kept += [word] * rules.keeps_words
            if subcommand and subcommand.fullmatch(word):
                kept.append(word)
            subcommand = None
            continue  # a prompt, or the sub-command and id of an earlier resume
        values = next((at for at, each in enumerate(rest) if each.startswith("-")), len(rest))
        if has_value or rules.switches.fullmatch(name):
            values = 0
        elif rules.valued.fullmatch(name):
            values = min(values, 1)
        elif values and not rules.lists.fullmatch(name):
            return None  # what follows may be its value, or the prompt
        if not rules.dropped.fullmatch(name):
            kept += [word, *rest[:values]]
        del rest[:values]
    return kept
