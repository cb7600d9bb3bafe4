"""Takes the daemon's ports before anything slow starts, so that a clash is told at once."""

import errno
import socket

from fleetward_core.client import LOOPBACK
from fleetward_core.errors import FleetwardError


def listen(port: int, flag: str) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, port), backlog=1024)
    except OSError as error:
        why = "another program has it" if error.errno == errno.EADDRINUSE else error.strerror
        raise FleetwardError(
            f"cannot listen on port {port}: {why}; choose another with {flag}"
        ) from error


def free_port(port: int, flag: str) -> int:
    """For a server that opens its own socket."""
    with listen(port, flag) as probe:
        return int(probe.getsockname()[1])
