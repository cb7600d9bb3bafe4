"""Takes the daemon's ports before anything slow starts, so that a clash is told at once."""

import errno
import socket

from fleetward_core.client import LOOPBACK
from fleetward_core.errors import FleetwardError


def listen(port: int, flag: str, host: str = LOOPBACK, shared: bool = False) -> socket.socket:
    """A listener on every address can sit beside one on loopback only if both are `shared`.

    The system then gives each connection to the more specific of the two.
    """
    try:
        return socket.create_server(
            (host, port),
            family=socket.AF_INET6 if ":" in host else socket.AF_INET,
            backlog=1024,
            reuse_port=shared,
            dualstack_ipv6=host == "::" and socket.has_dualstack_ipv6(),
        )
    except OSError as error:
        if error.errno in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT):
            raise FleetwardError(
                f"cannot listen on {host}: it is not an address of this machine; check --host"
            ) from error
        why = "another program has it" if error.errno == errno.EADDRINUSE else error.strerror
        raise FleetwardError(
            f"cannot listen on port {port}: {why}; choose another with {flag}"
        ) from error


def free_port(port: int, flag: str, host: str = LOOPBACK) -> int:
    """For a server that opens its own socket, or shares its port."""
    with listen(port, flag, host) as probe:
        return int(probe.getsockname()[1])
