"""Binds the daemon's ports early in start-up, so that a conflict is reported at once."""

import errno
import socket

from fleetward_core.client import LOOPBACK
from fleetward_core.errors import FleetwardError


def listen(port: int, flag: str, host: str = LOOPBACK, shared: bool = False) -> socket.socket:
    """Opens a listening socket. An error names `flag` as the way to choose another port.

    A wildcard listener and a loopback one can use one port only if both are `shared`. The system
    then gives each connection to the more specific of the two.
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
    """Checks that a port is free and returns it, for a server that opens its own socket."""
    with listen(port, flag, host) as probe:
        return int(probe.getsockname()[1])
