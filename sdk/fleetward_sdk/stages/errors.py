"""What a caller gets when the stage itself gave neither a result nor an exception."""

from fleetward_core.errors import FleetwardError


class StageError(FleetwardError):
    """The stage could not be run, or its outcome could not be brought back."""


class StageTimeoutError(StageError, TimeoutError):
    """The stage ran out of time. If `stopped` is false, it is still running."""

    def __init__(self, message: str, stopped: bool = True) -> None:
        super().__init__(message)
        self.stopped = stopped


class StageKilledError(StageError):
    """The stage's child process ended without an answer."""


class CircuitOpenError(StageError):
    """The stage was not run, as it has failed too often in a row."""
