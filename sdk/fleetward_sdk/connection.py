"""The SDK's requests to the daemon, which may start, stop or change its port at any time."""

import json
import logging
import os
from dataclasses import dataclass
from functools import lru_cache
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

from fleetward_core.client import LOOPBACK
from fleetward_core.errors import FleetwardError
from fleetward_core.home import Home
from fleetward_core.http_client import JSON_CONTENT, HttpClient, NoResponseError
from fleetward_core.problems import FailureLog
from fleetward_core.tokens import (
    CA_FILE_VARIABLE,
    INSTANCE_HEADER,
    OWN_ROUTES,
    TOKEN_VARIABLE,
    URL_VARIABLE,
    TokenScope,
)
from fleetward_core.urls import is_base_url
from fleetward_sdk.identity import Identity, given_token, is_inaccessible, remote_url

Headers = dict[str, str]

_TIMEOUT_S = 10
_REFUSALS = (HTTPStatus.BAD_REQUEST, HTTPStatus.REQUEST_ENTITY_TOO_LARGE)

# Shared by the exporter and all handlers, so that one mistake gets one warning.
failure_log = FailureLog(logging.getLogger("fleetward"))


class DaemonUnavailableError(FleetwardError):
    """The daemon is not running, or cannot answer now. Trying again later may work."""


class AccessError(FleetwardError):
    """The token is missing, wrong or for another instance."""


@dataclass(frozen=True)
class Connection:
    """Calls the daemon at `FLEETWARD_URL`, else that of `home`, whose port it looks up anew."""

    home: Home
    worker: Identity | None = None  # if it has a token, that is used in place of the home's

    def call(self, path: str, request: object, wait_s: float = 0) -> Any:
        """Posts JSON to a route and returns its JSON. A long poll may take `wait_s` longer."""
        path = f"/api/v1/{path}"
        if remote_url() and not path.startswith(OWN_ROUTES):
            raise AccessError(f"this works only on the daemon's machine, and not at {URL_VARIABLE}")
        url = self.url()  # first, so that no token is made in a home that has no daemon
        headers = JSON_CONTENT | self.credentials()
        return json.loads(post(url, path, json.dumps(request).encode(), headers, wait_s))

    def url(self) -> str:
        if url := remote_url():
            if not is_base_url(url):
                raise _unreachable(f"{URL_VARIABLE} must be a base URL such as https://hub:4318")
            return url
        return f"http://{LOOPBACK}:{self.port()}"

    def port(self) -> int:
        """The port of the daemon on this machine."""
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

    def credentials(self) -> Headers:
        """The home's token is never sent to `FLEETWARD_URL`."""
        name = self.worker.name if self.worker else None
        if token := (self.worker and self.worker.token) or given_token():
            scope = TokenScope.claimed(token, name)
            if scope is None:
                raise AccessError(
                    f"{TOKEN_VARIABLE} is for one instance, so give exactly one name; "
                    "`fleetward token --pattern` makes a token for several"
                )
            named = {} if scope.is_pattern else {INSTANCE_HEADER: quote(scope.name)}
            return {"Authorization": f"Bearer {quote(token, errors='replace')}", **named}
        if remote_url():
            raise AccessError(
                f"{URL_VARIABLE} is set, but not {TOKEN_VARIABLE}; "
                "`fleetward token NAME` on the daemon's machine prints one"
            )
        if is_inaccessible(self.home):
            raise FleetwardError(f"cannot read the token in {self.home.path}")
        return {"Authorization": f"Bearer {self.home.token()}"}


def post(url: str, path: str, body: bytes, headers: Headers, wait_s: float = 0) -> bytes:
    """Raises `DaemonUnavailableError` if a retry may work, and `FleetwardError` on a refusal."""
    is_remote = url == remote_url()
    try:
        http = _client(url, os.environ.get(CA_FILE_VARIABLE) if is_remote else None)
        response = http.request("POST", path, body, headers, timeout_s=_TIMEOUT_S + wait_s)
    except NoResponseError as error:
        cause = str(error).replace("SSL_CERT_FILE", CA_FILE_VARIABLE)
        if is_remote:
            raise _unreachable(f"no daemon answers at {url} ({URL_VARIABLE}): {cause}") from error
        raise DaemonUnavailableError(f"the daemon at {url} did not answer: {cause}") from error
    status = response.status
    if status == HTTPStatus.OK and response.headers["Content-Type"] == headers["Content-Type"]:
        return response.content
    if status == HTTPStatus.UNAUTHORIZED and is_remote:  # the same words for every instance
        raise AccessError(
            f"the daemon at {url} refuses the token: {TOKEN_VARIABLE} must be what "
            "`fleetward token NAME` prints on its machine, for this instance's name"
        )
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        raise AccessError(response.text)
    if is_remote and status not in (*_REFUSALS, HTTPStatus.SERVICE_UNAVAILABLE):
        raise _unreachable(f"no daemon answers at {url} ({URL_VARIABLE}): HTTP status {status}")
    is_transient = status >= HTTPStatus.INTERNAL_SERVER_ERROR
    raise (DaemonUnavailableError if is_transient else FleetwardError)(response.text)


def warn_of_access(error: AccessError) -> None:
    failure_log.record_text(f"fleetward: this agent is not supervised, because {error}")


def _unreachable(reason: str) -> DaemonUnavailableError:
    """Warns, since whoever gives an address expects a daemon there. A local one is optional."""
    failure_log.record_text(f"fleetward: {reason}. Reports wait meanwhile.", key=remote_url())
    return DaemonUnavailableError(reason)


@lru_cache(maxsize=8)
def _client(url: str, ca_file: str | None) -> HttpClient:
    try:
        return HttpClient(url, _TIMEOUT_S, ca_file=ca_file or None)
    except OSError as error:
        raise NoResponseError(
            f"{CA_FILE_VARIABLE} ({ca_file}) is not a readable PEM certificate"
        ) from error
