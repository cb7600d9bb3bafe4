"""Delivers commands to the user's webhook, signed as https://www.standardwebhooks.com/ says."""

import hmac
import json
import threading
import time
from base64 import b64encode
from contextlib import suppress
from dataclasses import asdict
from fnmatch import fnmatchcase
from http import HTTPStatus

from fleetward_core.commands import COMMAND_VERSION, Command, CommandKind
from fleetward_core.http_client import JSON_CONTENT, HttpClient, HttpResponse, NoResponseError
from fleetward_core.retry import Backoff, RetryableError
from fleetward_core.settings.handlers import HandlersSettings
from fleetward_core.text import duration
from fleetward_core.vocabulary import DecisionStatus
from fleetward_supervisor.actuators.base import Delivery
from fleetward_supervisor.actuators.handlers import LEFT_OPEN, delivery_from_reply

_BACKOFF = Backoff(0.5, 8)
_MAX_RESPONSE_BYTES = 65_536
_RETRYABLE = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)  # and every 5xx


class WebhookTransport:
    """Posts each command to the user's URL, and retries until `handlers.timeout_s` has passed."""

    def __init__(self, settings: HandlersSettings, key: bytes) -> None:
        self._settings = settings
        self._http = HttpClient(
            str(settings.webhook), settings.timeout_s, max_response_bytes=_MAX_RESPONSE_BYTES
        )
        self._key = key
        self._closing = threading.Event()

    def kinds(self, instance: str) -> frozenset[CommandKind]:
        wanted = any(
            instance == p or fnmatchcase(instance, p) for p in self._settings.webhook_instances
        )
        return frozenset(self._settings.webhook_commands if wanted else ())

    def owns_process(self, instance: str) -> bool:
        return False

    def deliver(self, command: Command) -> Delivery:
        body = json.dumps({"version": COMMAND_VERSION, **asdict(command)}).encode()
        deadline = time.monotonic() + self._settings.timeout_s

        def wait(delay_s: float) -> bool:
            return time.monotonic() + delay_s <= deadline and not self._closing.wait(delay_s)

        try:
            return _delivery(_BACKOFF.retry(lambda: self._post(command.id, body, deadline), wait))
        except RetryableError as error:
            if self._closing.is_set():
                return LEFT_OPEN
            reason = f"the webhook did not take it in {duration(self._settings.timeout_s)}: {error}"
            return Delivery(DecisionStatus.UNCONFIRMED, reason)

    def close(self) -> None:
        self._closing.set()

    def _post(self, command_id: str, body: bytes, deadline: float) -> HttpResponse:
        now = f"{time.time():.0f}"
        signature = hmac.digest(self._key, f"{command_id}.{now}.".encode() + body, "sha256")
        headers = JSON_CONTENT | {
            "webhook-id": command_id,
            "webhook-timestamp": now,
            "webhook-signature": f"v1,{b64encode(signature).decode()}",
        }
        timeout_s = max(deadline - time.monotonic(), 0.1)
        try:
            response = self._http.request("POST", body=body, headers=headers, timeout_s=timeout_s)
        except NoResponseError as error:
            raise RetryableError(str(error)) from error
        if response.status >= HTTPStatus.INTERNAL_SERVER_ERROR or response.status in _RETRYABLE:
            raise RetryableError(f"status {response.status}")
        return response


def _delivery(response: HttpResponse) -> Delivery:
    if response.status >= HTTPStatus.MULTIPLE_CHOICES:
        return delivery_from_reply("the webhook", False, f"status {response.status}")
    with suppress(ValueError, AttributeError, RecursionError):
        reply = json.loads(response.content)
        return delivery_from_reply("the webhook", reply.get("ok") is not False, reply.get("result"))
    return delivery_from_reply("the webhook", True, None)
