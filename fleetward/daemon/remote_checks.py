"""Validates the remote listener, TLS and forwarding settings early in start-up."""

import ssl
from pathlib import Path
from urllib.parse import urlsplit

from fleetward.daemon.ports import free_port
from fleetward_core.client import LOOPBACK
from fleetward_core.errors import FleetwardError
from fleetward_core.home import Home
from fleetward_core.settings import Settings


def check_remote(home: Home, settings: Settings) -> None:
    receive = settings.receive
    if receive.is_remote:
        free_port(settings.port, "--port", receive.host)
        free_port(settings.grpc_port, "--grpc-port", receive.host)
        home.otlp_token()
        home.metrics_token()
    if receive.tls_cert and receive.tls_key:
        _check_tls(receive.tls_cert, receive.tls_key)
    target = urlsplit(receive.forward_to or "")
    ours = (LOOPBACK, "localhost", receive.host)
    if target.hostname in ours and target.port in (settings.port, settings.grpc_port):
        raise FleetwardError("receive.forward_to is this daemon itself; name another endpoint")


def _check_tls(certificate: Path, key: Path) -> None:
    for name, file in (("tls_cert", certificate), ("tls_key", key)):
        try:
            file.read_bytes()
        except OSError as error:
            raise FleetwardError(f"cannot read receive.{name}, {file}: {error.strerror}") from error
    try:
        # With no password given, OpenSSL would ask for one on the terminal.
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password=b"")
    except ssl.SSLError as error:
        raise FleetwardError(
            f"receive.tls_cert and receive.tls_key ({certificate}, {key}) must be a PEM "
            "certificate and its own key, with no passphrase"
        ) from error
