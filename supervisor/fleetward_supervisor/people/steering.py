"""Modes and pauses that people set while the daemon runs."""

from fleetward_core.incidents import Steer
from fleetward_core.settings import Settings
from fleetward_core.vocabulary import FLEET, PARENT, IncidentKind, Mode
from fleetward_store.journal import Journal


class Steering:
    """All of it outlives a restart but the fleet's mode, which `up` is given anew."""

    def __init__(self, journal: Journal, settings: Settings) -> None:
        self._journal = journal
        self._settings = settings
        self._steers = {steer.instance: steer for steer in journal.steers()}
        self._fleet_mode: Mode | None = None

    @property
    def fleet_mode(self) -> Mode:
        return self._fleet_mode or self._settings.mode

    def mode(self, instance: str, kind: IncidentKind, started_with: Mode | None) -> Mode:
        """The most particular choice wins, but `mode observe` for the fleet stops everything."""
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
        return sorted(name for name, steer in self._steers.items() if steer.paused)

    def set_mode(self, instance: str | None, mode: Mode) -> None:
        if instance is None:
            self._fleet_mode = mode
        else:
            self._save(Steer(instance, mode, self._of(instance).paused))

    def set_paused(self, instance: str | None, paused: bool) -> None:
        """Resuming the fleet resumes every instance."""
        for name in [instance] if instance else [FLEET] if paused else self.paused():
            self._save(Steer(name, self._of(name).mode, paused))

    def _of(self, instance: str) -> Steer:
        return self._steers.get(instance) or Steer(instance, None, False)

    def _save(self, steer: Steer) -> None:
        self._steers[steer.instance] = steer  # first, so that a pause holds even on a full disk
        self._journal.save(steers=[steer])
