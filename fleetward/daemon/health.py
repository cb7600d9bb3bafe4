"""Monitors the daemon's own health: runs its checks, sends notices and records monitoring gaps.

Nothing here uses the store or waits for the decision loop, since either may be what is failing.
"""

import logging
import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Self

from fleetward.gaps import KILLED, STOPPED, SUSPENDED, Gap, GapLog
from fleetward_core.home import Home
from fleetward_core.problems import FailureLog, Problem, cause_of
from fleetward_core.redaction import redacted
from fleetward_core.text import inert
from fleetward_supervisor.notifications.notices import Notice

Check = Callable[[], Iterable[str | Problem]]  # must return at once, so it takes no lock

POLL_S = 1
_NOTICE_AFTER_S = 60
_CLEAR_FOR_S = 20  # so that a failure which comes and goes counts as one
_WAKING_S = 10  # ignore problems for this long after a suspend, as every part is late
_SAVE_EVERY_S = 10
_CAUSES_KEPT = 5
_LONGEST_TEXT = 600

log = logging.getLogger(__name__)


@dataclass
class _Failure:
    """A continuous period in which one source has had problems."""

    gap: Gap
    causes: dict[str, str] = field(default_factory=dict)  # the first text of each kind
    pending: dict[str, float] = field(default_factory=dict)  # since when each kind has held
    notified: set[str] = field(default_factory=set)


class Health:
    """The daemon's health checks. Any thread may read the problems; only one may call `poll`."""

    def __init__(
        self,
        home: Home,
        clock: Callable[[], float],
        notify: Callable[[Notice], None],
        suspended_after_s: float,
    ) -> None:
        self._home = home
        self._clock = clock
        self._notify = notify
        self._suspended_after_s = suspended_after_s
        self._checks: dict[str, Check] = {}
        self._failures: dict[str, _Failure] = {}
        self._failure_log = FailureLog(log)
        self._home_id = home.identity()
        self._polled_at = clock()
        self._saved_at = self._woke_at = -math.inf
        self._cannot_save: list[str] = []
        self.gaps = GapLog.load(home)
        self.add("home folder", self._home_problems)

    def __enter__(self) -> Self:
        downtime = self.gaps.gaps[-1]
        downtime.ended_at = self._clock()
        if downtime.cause == KILLED:
            self._notify_of_gap(downtime)
        self._save(KILLED)
        return self

    def __exit__(self, *_: object) -> None:
        self._note_sleep(self._clock())
        self._save(STOPPED)

    def add(self, source: str, check: Check) -> None:
        """Registers a check. `/healthz` and `/metrics` show `source` without a token."""
        self._checks = self._checks | {source: check}

    def sources(self) -> dict[str, list[Problem]]:
        """Runs every check, and returns the problems by source."""
        return {source: self._run(source, check) for source, check in self._checks.items()}

    def failing(self) -> list[str]:
        return [source for source, problems in self.sources().items() if problems]

    def problems(self) -> list[str]:
        return [problem.text for problems in self.sources().values() for problem in problems]

    def poll(self) -> None:
        now = self._clock()
        self._note_sleep(now)
        if not 0 <= now - self._woke_at < _WAKING_S:
            for source, problems in self.sources().items():
                if problems:
                    self._note_failure(source, problems, now)
                elif source in self._failures:
                    self._note_recovery(source, now)
        if abs(now - self._saved_at) >= _SAVE_EVERY_S:
            self._save(KILLED)

    def _run(self, source: str, check: Check) -> list[Problem]:
        try:
            found = [each if isinstance(each, Problem) else Problem(each, 0) for each in check()]
        except Exception as error:
            found = [Problem(f"the {source} cannot be checked: {cause_of(error)}", 0)]
            self._failure_log.record(found[0].text, error)
        return [Problem(inert(redacted(each.text[:_LONGEST_TEXT])), each.age_s) for each in found]

    def _note_sleep(self, now: float) -> None:
        polled_at, self._polled_at = self._polled_at, now
        if now - polled_at > self._suspended_after_s:
            self._woke_at = now
            self.gaps.add(gap := Gap(polled_at, SUSPENDED, now))
            self._notify_of_gap(gap)

    def _notify_of_gap(self, gap: Gap) -> None:
        """Sends one notice for a long gap in which the daemon was down or suspended."""
        if gap.ended_at and gap.ended_at - gap.started_at >= _NOTICE_AFTER_S:
            self._notify(Notice.recovered("daemon", gap.cause, gap.started_at, gap.ended_at))

    def _note_failure(self, source: str, problems: list[Problem], now: float) -> None:
        woke_at = min(self._woke_at, now)
        starts = {_kind(each): max(now - each.age_s, woke_at) for each in problems}
        if source not in self._failures:
            self._failures[source] = _Failure(Gap(min(starts.values()), problems[0].text))
            self.gaps.add(self._failures[source].gap)
            self._saved_at = -math.inf
        failure = self._failures[source]
        gap, gap.ended_at = failure.gap, None
        for problem in problems:
            if len(failure.causes) < _CAUSES_KEPT:
                failure.causes.setdefault(_kind(problem), problem.text)
        gap.cause = "; ".join(failure.causes.values())
        failure.pending = {kind: failure.pending.get(kind, at) for kind, at in starts.items()}

        # After the first notice, only a new kind of problem that lasts a minute sends another.
        unnotified = [at for kind, at in failure.pending.items() if kind not in failure.notified]
        since = min(unnotified, default=now) if failure.notified else gap.started_at
        if now - since >= _NOTICE_AFTER_S:
            failure.notified.update(starts)
            self._notify(Notice.failing(source, [each.text for each in problems], since))

    def _note_recovery(self, source: str, now: float) -> None:
        failure = self._failures[source]
        gap = failure.gap
        gap.ended_at = min(gap.ended_at or now, now)
        if now - gap.ended_at >= _CLEAR_FOR_S:
            del self._failures[source]
            if failure.notified or gap.ended_at - gap.started_at >= _NOTICE_AFTER_S:
                self._notify(Notice.recovered(source, gap.cause, gap.started_at, gap.ended_at))

    def _home_problems(self) -> list[str]:
        if self._home.identity() == self._home_id:
            return self._cannot_save
        return [
            f"the home folder {self._home.path} or a file in it was deleted or replaced, so what "
            "is stored may be lost and commands may not reach this daemon; restart it"
        ]

    def _save(self, cause_of_end: str) -> None:
        """Saves the gap log. If that fails, the gaps stay in memory until the next save."""
        self._saved_at = self._clock()
        # Another daemon may own the folder now.
        if self._home.identity().lock != self._home_id.lock:
            return
        try:
            self.gaps.save(self._home, self._saved_at, cause_of_end)
        except OSError as error:
            self._cannot_save = [f"cannot write in the home folder: {error.strerror}"]
        else:
            self._cannot_save = []


def _kind(problem: Problem) -> str:
    """Returns the problem's text without its numbers, so that a changing count is one problem."""
    return re.sub(r"\b(?<![-_])\d[\d.,:]*", "", problem.text)
