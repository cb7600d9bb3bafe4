"""Keeps one instance's exception from stopping the tick for the others."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from fleetward_core.problems import FailureLog, cause_of
from fleetward_core.text import inert

log = logging.getLogger(__name__)


class InstanceFailures:
    """Collects a tick's exceptions by instance. Other threads may read only `problems`."""

    def __init__(self) -> None:
        self._earlier: dict[str, BaseException] = {}  # the previous tick's exceptions
        self._current: dict[str, BaseException] = {}
        self._failure_log = FailureLog(log)
        self.problems: list[str] = []

    def instances(self) -> set[str]:
        """Returns the instances that have failed in this tick."""
        return set(self._current)

    def add(self, instance: str, error: BaseException) -> None:
        message = f"{instance} cannot be supervised"
        was_failing = instance in self._current or instance in self._earlier
        if not (self._failure_log.record(message, error) or was_failing):
            log.error("%s", message)
        self._current.setdefault(instance, error)

    @contextmanager
    def caught(self, instance: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.add(instance, error)

    def end_tick(self) -> None:
        for instance in self._earlier.keys() - self._current.keys():
            log.info("%s no longer fails to be supervised", instance)
        self._earlier, self._current = self._current, {}
        self.problems = [
            inert(f"{instance} cannot be supervised: {cause_of(self._earlier[instance])}")
            for instance in sorted(self._earlier)
        ]
