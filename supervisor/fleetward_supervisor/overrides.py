"""Modes and pauses that people set while the daemon runs."""

import logging
import threading
from concurrent.futures import Future, ThreadPoolExecutor, wait

from fleetward_core.incidents import Override
from fleetward_core.problems import FailureLog, cause_of
from fleetward_core.settings import Settings
from fleetward_core.vocabulary import FLEET, PARENT, IncidentKind, Mode
from fleetward_store.journal import Journal

_SAVE_WAIT_S = 2

log = logging.getLogger(__name__)


class Overrides:
    """Overrides survive a restart, except the fleet's mode, which `up` sets each time.

    A change takes effect at once, in memory, whether or not the store can save it.
    """

    def __init__(self, journal: Journal, settings: Settings) -> None:
        self._journal = journal
        self._settings = settings
        self._overrides = {override.instance: override for override in journal.overrides()}
        self._fleet_mode: Mode | None = None
        self._saved = self._overrides
        self._save_error: str | None = None
        self._changing = threading.Lock()
        self._saver = ThreadPoolExecutor(1, "overrides")
        self._saving: Future[None] | None = None
        self._failure_log = FailureLog(log)

    @property
    def fleet_mode(self) -> Mode:
        return self._fleet_mode or self._settings.mode

    def mode(self, instance: str, kind: IncidentKind, started_with: Mode | None) -> Mode:
        """The most specific choice wins, but `mode observe` for the fleet stops everything."""
        if self._fleet_mode == Mode.OBSERVE:
            return Mode.OBSERVE
        rules = (rule.mode for rule in reversed(self._settings.rules_for(instance)))
        choices = (
            self._of(instance).mode,
            started_with,
            *rules,
            self._settings.act.modes.get(kind),
        )
        return next(filter(None, choices), self.fleet_mode)

    def is_paused(self, instance: str) -> bool:
        return any(self._of(name).paused for name in (FLEET, PARENT, instance))

    def paused(self) -> list[str]:
        return sorted(name for name, override in self._overrides.items() if override.paused)

    def set_mode(self, instance: str | None, mode: Mode) -> None:
        if instance is None:
            self._fleet_mode = mode
            return
        with self._changing:
            override = Override(instance, mode, self._of(instance).paused)
            self._overrides = self._overrides | {instance: override}
        self.save()

    def set_paused(self, instance: str | None, paused: bool) -> None:
        """Resuming the fleet leaves the pauses of single instances."""
        with self._changing:
            lifted = [name for name in (FLEET, PARENT) if self._of(name).paused]
            names = [instance] if instance else [FLEET] if paused else lifted
            self._overrides = self._overrides | {
                n: Override(n, self._of(n).mode, paused) for n in names
            }
        self.save()

    def save(self) -> None:
        """Stores what is not stored yet. It waits only briefly, and `unsaved` gives the result."""
        with self._changing:
            if self._overrides == self._saved:
                return
            saving = self._saving
            if saving is None or saving.running() or saving.done():  # else one is queued already
                saving = self._saving = self._saver.submit(self._write)
        wait([saving], _SAVE_WAIT_S)

    def unsaved(self) -> str | None:
        """Returns why a change is not in the store yet, or None if all are."""
        return None if self._overrides == self._saved else self._save_error or "the store is busy"

    def problems(self) -> list[str]:
        if self._save_error and (why := self.unsaved()):
            return [f"a pause or mode is not saved, so a restart would undo it: {why}"]
        return []

    def _of(self, instance: str) -> Override:
        return self._overrides.get(instance) or Override(instance, None, False)

    def _write(self) -> None:
        overrides = self._overrides
        changed = [
            override for name, override in overrides.items() if override != self._saved.get(name)
        ]
        try:
            self._journal.save(overrides=changed)
        except Exception as error:
            self._save_error = cause_of(error)
            self._failure_log.record("cannot save a pause or mode; it will be tried again", error)
        else:
            self._saved, self._save_error = overrides, None
