"""The errors that fleetward raises for a stage, which is one supervised step of a Python pipeline.

They cover the cases in which the stage's function gives neither a result nor its own exception.
"""

from fleetward_core.errors import FleetwardError


class StageError(FleetwardError):
    """The stage could not be run, or its result could not be returned from its process."""


class StageTimeoutError(StageError, TimeoutError):
    """The stage ran out of time. If `stopped` is false, it is still running."""

    def __init__(self, message: str, stopped: bool = True) -> None:
        super().__init__(message)
        self.stopped = stopped


class StageKilledError(StageError):
    """The stage's child process ended without sending a result."""


class CircuitOpenError(StageError):
    """The stage was not run, as it has failed too often in a row."""
