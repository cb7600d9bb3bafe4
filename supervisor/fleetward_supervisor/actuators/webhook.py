"""Sends commands to a URL, signed as https://www.standardwebhooks.com/ lays down."""

import hmac
import json
import threading
import time
from base64 import b64encode
from contextlib import suppress
from dataclasses import asdict
from fnmatch import fnmatchcase
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from urllib.parse import urlsplit

from fleetward_core.commands import COMMAND_VERSION, Command, CommandKind
from fleetward_core.settings.handlers import Handlers
from fleetward_core.text import duration
from fleetward_core.vocabulary import DecisionStatus
from fleetward_supervisor.actuators.base import Delivery
from fleetward_supervisor.actuators.handlers import LEFT_OPEN, answered

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.5, 8
_REPLY_BYTES = 65_536
_PASSING = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


class WebhookTransport:
    def __init__(self, settings: Handlers, key: bytes) -> None:
        self._settings = settings
        self._url = urlsplit(str(settings.webhook))
        self._key = key
        self._closing = threading.Event()

    def kinds(self, instance: str) -> frozenset[CommandKind]:
        wanted = any(
            instance == p or fnmatchcase(instance, p) for p in self._settings.webhook_instances
        )
        return frozenset(self._settings.webhook_commands if wanted else ())

    def deliver(self, command: Command) -> Delivery:
        body = json.dumps({"version": COMMAND_VERSION, **asdict(command)}).encode()
        deadline, pause = time.monotonic() + self._settings.timeout_s, _FIRST_PAUSE_S
        while True:
            try:
                status, reply = self._post(command.id, body, max(deadline - time.monotonic(), 0.1))
            except (OSError, HTTPException) as error:
                trouble = getattr(error, "strerror", None) or type(error).__name__
            else:
                if status < HTTPStatus.INTERNAL_SERVER_ERROR and status not in _PASSING:
                    return _outcome(status, reply)
                trouble = f"status {status}"
            if time.monotonic() + pause > deadline:
                waited = duration(self._settings.timeout_s)
                late = f"the webhook did not take it in {waited}: {trouble}"
                return Delivery(DecisionStatus.UNCONFIRMED, late)
            if self._closing.wait(pause):
                return LEFT_OPEN
            pause = min(2 * pause, _LONGEST_PAUSE_S)

    def close(self) -> None:
        self._closing.set()

    def _post(self, command_id: str, body: bytes, timeout_s: float) -> tuple[int, bytes]:
        """No redirect is followed and no proxy used, so it goes only where it was meant to."""
        now = f"{time.time():.0f}"
        signature = hmac.digest(self._key, f"{command_id}.{now}.".encode() + body, "sha256")
        headers = {
            "Content-Type": "application/json",
            "webhook-id": command_id,
            "webhook-timestamp": now,
            "webhook-signature": f"v1,{b64encode(signature).decode()}",
        }
        url = self._url
        connect = HTTPSConnection if url.scheme == "https" else HTTPConnection
        connection = connect(url.netloc, timeout=timeout_s)
        try:
            connection.request(
                "POST", url._replace(scheme="", netloc="", fragment="").geturl(), body, headers
            )
            response = connection.getresponse()
            return response.status, response.read(_REPLY_BYTES)
        finally:
            connection.close()


def _outcome(status: int, reply: bytes) -> Delivery:
    if status >= HTTPStatus.MULTIPLE_CHOICES:
        return answered("the webhook", False, f"status {status}")
    with suppress(ValueError, AttributeError, RecursionError):
        said = json.loads(reply)
        return answered("the webhook", said.get("ok") is not False, said.get("result"))
    return answered("the webhook", True, None)
