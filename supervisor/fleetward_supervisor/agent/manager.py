"""Starts the supervisor agent, and stops it at its limits or when the fleet ends."""

import logging
from collections.abc import Callable
from typing import Protocol

from fleetward_core.errors import FleetwardError
from fleetward_core.settings.agent import AgentSettings
from fleetward_core.text import duration, inert
from fleetward_core.vocabulary import SUPERVISOR_AGENT
from fleetward_supervisor.notifications.notices import Notice

FLEET_GRACE_S = 60  # one agent may end just before the next is started

log = logging.getLogger(__name__)


class AgentLauncher(Protocol):
    """Starts and stops the supervisor agent's process."""

    def start(self) -> None: ...

    def stop(self) -> None: ...

    def is_running(self) -> bool: ...


class AgentManager:
    """Keeps the supervisor agent running while there is a fleet and it is within its limits."""

    def __init__(
        self,
        settings: AgentSettings,
        launcher: AgentLauncher,
        *,
        spent_since: Callable[[float], tuple[int, float]],
        notify: Callable[[Notice], None],
        clock: Callable[[], float],
    ) -> None:
        self.warning: str | None = None  # once set, this daemon does not start the agent again
        self._settings = settings
        self._launcher = launcher
        self._spent_since = spent_since
        self._notify = notify
        self._clock = clock
        self._began_at = clock()
        self._is_wanted = False
        self._fleet_seen_at: float | None = None

    def reconcile(self, instances: set[str]) -> None:
        """Starts or stops the agent as needed. A crash or a quit is handled as for any agent."""
        now = self._clock()
        if not self._is_wanted and self._launcher.is_running():  # restarted after we stopped it
            self._launcher.stop()
        if self.warning:
            return
        if instances - {SUPERVISOR_AGENT}:
            self._fleet_seen_at = now
        has_ended = self._fleet_seen_at is not None and now - self._fleet_seen_at > FLEET_GRACE_S
        if limit := self._limit_reached(now):
            self._launcher.stop()
            self._give_up(f"is stopped, as it has reached {limit}", now)
        elif has_ended and self._is_wanted:
            self._launcher.stop()
            self._is_wanted = False
            log.info("%s is stopped until there is a fleet again", SUPERVISOR_AGENT)
        elif not (has_ended or self._is_wanted):
            self._start(now)

    def is_on_duty(self) -> bool:
        return self._is_wanted and self._launcher.is_running()

    def _start(self, now: float) -> None:
        try:
            self._launcher.start()
        except (FleetwardError, OSError) as error:
            self._give_up(f"could not be started: {error}", now)
        else:
            self._is_wanted = True

    def _limit_reached(self, now: float) -> str | None:
        limits = self._settings
        # Counted from the store, so that restarting the daemon does not reset the limits.
        tokens, cost_usd = self._spent_since(now - limits.max_s)
        if tokens >= limits.max_tokens:
            return f"agent.max_tokens, with {tokens:,}"
        if cost_usd >= limits.max_cost_usd:
            return f"agent.max_cost_usd, with ${cost_usd:.2f}"
        if now - self._began_at >= limits.max_s:
            return f"agent.max_s, after {duration(limits.max_s)}"
        return None

    def _give_up(self, why: str, now: float) -> None:
        self._is_wanted, self.warning = False, inert(f"{SUPERVISOR_AGENT} {why}")
        text = f"{self.warning}; what the ladders cannot mend now comes straight to you"
        self._notify(
            Notice(f"agent-{now:.0f}", "escalation", None, SUPERVISOR_AGENT, None, 3, text)
        )
