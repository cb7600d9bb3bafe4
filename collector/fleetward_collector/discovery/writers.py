"""Finds the processes that may be writing a transcript, and tells when its session has closed."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from fleetward_collector.clients import LOCATORS
from fleetward_collector.steps import project_of
from fleetward_collector.transcripts.finder import UNREADABLE
from fleetward_terminal.processes import AgentProcess

# With no process to go by, a closed session looks like a hung one. It counts as closed after this
# long, which is before any silence outside a pane is called `stuck`.
QUIET_S = 120


@dataclass(frozen=True)
class Writers:
    """A conversation's process if that is certain, and the others that may be working on it."""

    certain: AgentProcess | None = None
    possible: tuple[AgentProcess, ...] = ()  # in its project, and naming no conversation

    @classmethod
    def of(
        cls, file: Path, conversation: str, project: str | None, agents: Iterable[AgentProcess]
    ) -> Self:
        """`agents` are the processes of the transcript's client."""
        certain, possible = [], []
        for agent in agents:
            with suppress(*UNREADABLE):
                writes = LOCATORS[agent.profile.name].writes(agent.process, file, conversation)
                if writes:
                    certain.append(agent)
                elif writes is None and project in (None, project_of(agent.process.cwd())):
                    possible.append(agent)
        if len(certain) == 1:
            return cls(certain[0], tuple(possible))
        return cls(None, (*certain, *possible))

    @property
    def likeliest(self) -> tuple[AgentProcess, ...]:
        return (self.certain,) if self.certain else self.possible

    def took_over_from(self, earlier: "Writers") -> bool:
        """Whether a session that looked closed goes on, as when a script resumes it at once."""
        return self.certain is not None or not (earlier.certain or earlier.have_exited())

    def have_exited(self) -> bool:
        return bool(self.likeliest) and not any(agent.is_alive() for agent in self.likeliest)

    def are_under_exec(self) -> bool:
        return bool(self.likeliest) and all(agent.is_under_exec() for agent in self.likeliest)

    def variables(self) -> Iterator[str]:
        """The names in their environments."""
        for agent in self.likeliest:
            with suppress(*UNREADABLE):
                yield from agent.process.environ()

    def is_idle(self) -> bool:
        """Whether the client's own status says that no turn is running."""
        with suppress(*UNREADABLE):
            if agent := self.certain:
                return LOCATORS[agent.profile.name](agent.process).says_busy() is False
        return False

    def have_closed(self, file: Path, conversation: str, quiet_s: float) -> bool:
        """Whether the session is over, or can no longer be told from one that is."""
        if self.have_exited():
            return True
        if self.certain:
            with suppress(*UNREADABLE):  # it may have gone on to another, as by /clear
                locator = LOCATORS[self.certain.profile.name]
                return not locator.writes(self.certain.process, file, conversation)
        alive = [agent.is_alive() for agent in self.likeliest]
        return quiet_s >= QUIET_S and not (alive and all(alive))
