"""The SDK's requests to the daemon, which may start, stop or change its port at any time."""

import json
import os
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

from fleetward_core.client import LOOPBACK
from fleetward_core.errors import FleetwardError
from fleetward_core.home import Home
from fleetward_core.http_client import JSON_CONTENT, HttpClient, NoResponseError
from fleetward_core.tokens import INSTANCE_HEADER
from fleetward_sdk.identity import Identity, is_inaccessible

_TIMEOUT_S = 10


class DaemonUnavailableError(FleetwardError):
    """The daemon is not running, or cannot answer now. Trying again later may work."""


@dataclass(frozen=True)
class Connection:
    """Calls the API of the daemon of `home`, and looks up its port anew for each call."""

    home: Home
    worker: Identity | None = None  # if it has a token, that is used in place of the home's

    def call(self, path: str, request: object, wait_s: float = 0) -> Any:
        """Posts JSON to a route and returns its JSON. A long poll may take `wait_s` longer."""
        port = self.port()  # first, so that no token is made in a home that has no daemon
        headers = JSON_CONTENT | self._credentials()
        body = json.dumps(request).encode()
        return json.loads(post(port, f"/api/v1/{path}", body, headers, wait_s))

    def port(self) -> int:
        given = os.environ.get("FLEETWARD_PORT", "")
        if given.isdecimal() and int(given) < 2**16 and is_inaccessible(self.home):
            return int(given)
        try:
            address = self.home.daemon()
        except (OSError, FleetwardError) as error:
            raise DaemonUnavailableError(f"cannot tell whether the daemon runs: {error}") from error
        if address is None:
            raise DaemonUnavailableError("the daemon is not running; start `fleetward up`")
        return address.port

    def _credentials(self) -> dict[str, str]:
        if self.worker and self.worker.token:
            return {
                "Authorization": f"Bearer {quote(self.worker.token)}",
                INSTANCE_HEADER: quote(self.worker.name),
            }
        if is_inaccessible(self.home):
            raise FleetwardError(f"cannot read the token in {self.home.path}")
        return {"Authorization": f"Bearer {self.home.token()}"}


def post(port: int, path: str, body: bytes, headers: dict[str, str], wait_s: float = 0) -> bytes:
    """Raises `DaemonUnavailableError` if a retry may work, and `FleetwardError` on a refusal."""
    http = HttpClient(f"http://{LOOPBACK}:{port}", _TIMEOUT_S + wait_s)
    try:
        response = http.request("POST", path, body, headers)
    except NoResponseError as error:
        raise DaemonUnavailableError(
            f"the daemon on port {port} did not answer: {error}"
        ) from error
    if response.status == HTTPStatus.OK:
        return response.content
    is_transient = response.status >= HTTPStatus.INTERNAL_SERVER_ERROR
    raise (DaemonUnavailableError if is_transient else FleetwardError)(response.text)
