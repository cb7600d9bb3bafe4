"""The operator's checks that say when agents are done, kept in the home folder."""

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Protocol

from fleetward_core.home import Home

_FOLDER = "until"


@dataclass(frozen=True)
class Goal:
    command: str  # for the shell
    folder: str
    set_at: float


class Goals(Protocol):
    """Its answers come from the operator alone, never from telemetry."""

    def current(self) -> Mapping[str, Goal]:
        """Returns the goals by instance. It is called at every tick."""

    def environment(self, instance: str) -> Mapping[str, str]:
        """Returns the variables for the instance's check."""

    def note_passed(self, instance: str) -> None: ...


def check_environment(agents: Mapping[str, str]) -> dict[str, str]:
    """The agent's, for its PATH, but without the variables that make telemetry its own."""
    return {name: value for name, value in agents.items() if not name.startswith("OTEL_")}


def save_goal(home: Home, instance: str, goal: Goal | None) -> None:
    """None removes the goal that an earlier agent of this name had."""
    file = home.folder(_FOLDER) / f"{instance}.json"
    if goal is None:
        file.unlink(missing_ok=True)
        return
    draft = file.with_suffix(".draft")
    draft.write_text(json.dumps(asdict(goal)))
    draft.replace(file)


class SavedGoals:
    """The goals that `run` saved, for as long as the agents that it started are there."""

    def __init__(
        self, home: Home, agent_environment: Callable[[str], Mapping[str, str] | None]
    ) -> None:
        """`agent_environment` gives None for an instance whose process we do not see."""
        self._folder = home.path / _FOLDER
        self._agent_environment = agent_environment

    def current(self) -> Mapping[str, Goal]:
        goals = {}
        for file in self._folder.glob("*.json"):
            if self._agent_environment(file.stem) is not None:
                try:
                    goals[file.stem] = Goal(**json.loads(file.read_text()))
                except FileNotFoundError:
                    continue  # `run` has just given the name to another agent
        return goals

    def environment(self, instance: str) -> Mapping[str, str]:
        return check_environment(self._agent_environment(instance) or os.environ)

    def note_passed(self, instance: str) -> None:
        """The goal stays, for the agent's next turn."""
