"""Notification channels: any service that the apprise library supports, and a JSON webhook."""

import json
import logging
import os
import urllib.request
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from http import HTTPStatus
from typing import TYPE_CHECKING

from fleetward_core.errors import FleetwardError
from fleetward_core.http_client import JSON_CONTENT, HttpClient, is_loopback
from fleetward_core.settings import NotifySettings
from fleetward_core.text import counted
from fleetward_core.version import __version__
from fleetward_supervisor.notifications.notices import Notice

if TYPE_CHECKING:
    import apprise

WEBHOOK_VERSION = 1

_TIMEOUT_S = 10
_LINES_PER_MESSAGE = 20
# Some firewalls refuse a request that has no user agent.
_HEADERS = JSON_CONTENT | {"User-Agent": f"fleetward/{__version__}"}


@dataclass(frozen=True)
class Channel:
    """One destination for notices."""

    name: str  # never the address, which holds a secret
    send: Callable[[Sequence[Notice]], None]  # raises OSError


def channels(settings: NotifySettings) -> list[Channel]:
    found = [_apprise_channel(url, number) for number, url in enumerate(settings.urls, start=1)]
    if settings.webhook:
        http = HttpClient(str(settings.webhook), _TIMEOUT_S, max_response_bytes=0, use_proxy=True)
        found.append(Channel("the webhook", partial(_post, http)))
    return found


def _apprise_channel(url: str, number: int) -> Channel:
    import apprise

    logging.getLogger("apprise").setLevel(logging.CRITICAL)  # it would log addresses
    services = apprise.Apprise(
        asset=apprise.AppriseAsset(app_id="fleetward", image_url_mask="", image_url_logo="")
    )
    if not services.add(url):
        raise FleetwardError(f"entry {number} of notify.urls is not an address that apprise knows")
    for service in services:
        if is_loopback(host := (service.host or "").strip("[]")):
            _exempt_from_proxy(host)
    return Channel(str(services[0].service_name), partial(_notify, services))


def _exempt_from_proxy(host: str) -> None:
    """apprise has no setting for this, and reads the environment for every request."""
    proxies = urllib.request.getproxies_environment()
    if proxies and proxies.get("no") != "*":
        os.environ["no_proxy"] = ",".join(filter(None, (proxies.get("no"), host.lower())))


def _notify(services: "apprise.Apprise", notices: Sequence[Notice]) -> None:
    import apprise

    waiting = {notice.incident for notice in notices if notice.type in ("escalation", "proposal")}
    title = f"fleetward: {counted(len(waiting), 'incident')} for you" if waiting else "fleetward"
    lines = [notice.line for notice in sorted(notices, key=lambda notice: notice.priority)]
    if len(lines) > _LINES_PER_MESSAGE:
        lines[_LINES_PER_MESSAGE:] = [f"and {len(lines) - _LINES_PER_MESSAGE} more"]
    # Chat services would treat an agent's "@everyone" as a mention.
    body = "\n".join(lines).replace("@", "@\u200b")
    if not services.notify(body, title, body_format=apprise.NotifyFormat.TEXT):
        raise OSError("the service did not take the message")


def _post(http: HttpClient, notices: Sequence[Notice]) -> None:
    body = json.dumps({"version": WEBHOOK_VERSION, "notices": [asdict(each) for each in notices]})
    response = http.request("POST", body=body.encode(), headers=_HEADERS)
    if response.status >= HTTPStatus.MULTIPLE_CHOICES:
        raise OSError(f"HTTP Error {response.status}: {response.reason}")
