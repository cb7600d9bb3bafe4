"""Reports an unexpected exception as fleetward's own fault."""

import logging

log = logging.getLogger(__name__)


def describe_bug(error: BaseException) -> str:
    """Without the error's message, which may quote a secret or another sender's data."""
    return f"a bug in fleetward ({type(error).__name__}); the daemon's log has the traceback"


def log_bug(consequence: str, error: BaseException) -> None:
    log.error("%s, because of a bug in fleetward", consequence, exc_info=error, stacklevel=2)
