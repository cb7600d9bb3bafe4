"""What `exec` and the daemon inside it share: one agent, its check, and the notices about it."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from fleetward_core.vocabulary import Mode
from fleetward_supervisor.notifications.notices import Notice
from fleetward_supervisor.until.goals import Goal, check_environment
from fleetward_terminal.headless import HeadlessAgent


@dataclass
class Job:
    """It is also the source of goals for `--until`."""

    agent: HeadlessAgent
    mode: Mode | None
    goal: Goal | None
    notices: list[Notice] = field(default_factory=list)
    has_passed: bool = False
    checked_at: float = -math.inf  # when its check last began, by the monotonic clock

    def current(self) -> Mapping[str, Goal]:
        return {self.agent.instance: self.goal} if self.goal else {}

    def environment(self, instance: str) -> Mapping[str, str]:
        """It is asked for as a check begins."""
        self.checked_at = time.monotonic()
        return check_environment(self.agent.environment)

    def note_passed(self, instance: str) -> None:
        self.has_passed = True

    def listening_to(self, notify: Callable[[Notice], None]) -> Callable[[Notice], None]:
        def keep_and_notify(notice: Notice) -> None:
            self.notices.append(notice)
            notify(notice)

        return keep_and_notify
