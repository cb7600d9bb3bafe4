"""The ways out to a person: anything that apprise knows, and a JSON webhook."""

import json
import logging
import os
import urllib.request
from base64 import b64encode
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from ipaddress import ip_address
from typing import TYPE_CHECKING
from urllib.parse import unquote_to_bytes, urlsplit

from fleetward_core.errors import FleetwardError
from fleetward_core.settings import Notify
from fleetward_core.text import counted
from fleetward_supervisor.notifications.notices import Notice

if TYPE_CHECKING:
    import apprise

WEBHOOK_VERSION = 1

_TIMEOUT_S = 10
_LINES_PER_MESSAGE = 20


@dataclass(frozen=True)
class Channel:
    name: str  # never the address, which holds a secret
    send: Callable[[Sequence[Notice]], None]  # raises OSError


def channels(settings: Notify) -> list[Channel]:
    found = [_through_apprise(url, number) for number, url in enumerate(settings.urls, start=1)]
    if settings.webhook:
        found.append(Channel("the webhook", partial(_post, str(settings.webhook))))
    return found


def _through_apprise(url: str, number: int) -> Channel:
    import apprise

    logging.getLogger("apprise").setLevel(logging.CRITICAL)  # it would log addresses
    services = apprise.Apprise(
        asset=apprise.AppriseAsset(app_id="fleetward", image_url_mask="", image_url_logo="")
    )
    if not services.add(url):
        raise FleetwardError(f"entry {number} of notify.urls is not an address that apprise knows")
    for service in services:
        if _is_loopback(host := (service.host or "").strip("[]")):
            _exempt_from_proxy(host)
    return Channel(str(services[0].service_name), partial(_notify, services))


def _is_loopback(host: str) -> bool:
    try:
        address = ip_address(host)
    except ValueError:
        return f".{host}".lower().rstrip(".").endswith(".localhost")
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified


def _exempt_from_proxy(host: str) -> None:
    """apprise has no setting for this, and reads the environment for every request."""
    proxies = urllib.request.getproxies_environment()
    if proxies and proxies.get("no") != "*":
        os.environ["no_proxy"] = ",".join(filter(None, (proxies.get("no"), host.lower())))


def _notify(services: "apprise.Apprise", notices: Sequence[Notice]) -> None:
    import apprise

    waiting = {notice.incident for notice in notices if notice.type in ("escalation", "proposal")}
    title = f"fleetward: {counted(len(waiting), 'incident')} for you" if waiting else "fleetward"
    lines = [notice.text for notice in sorted(notices, key=lambda notice: notice.priority)]
    if len(lines) > _LINES_PER_MESSAGE:
        lines[_LINES_PER_MESSAGE:] = [f"and {len(lines) - _LINES_PER_MESSAGE} more"]
    # Chat services take an agent's "@everyone" for a call to everyone.
    body = "\n".join(lines).replace("@", "@\u200b")
    if not services.notify(body, title, body_format=apprise.NotifyFormat.TEXT):
        raise OSError("the service did not take the message")


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would follow one with a GET, and so lose the notices without a word."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


def _post(url: str, notices: Sequence[Notice]) -> None:
    body = json.dumps({"version": WEBHOOK_VERSION, "notices": [asdict(each) for each in notices]})
    headers, parts = {"Content-Type": "application/json"}, urlsplit(url)
    login, _, host = parts.netloc.rpartition("@")
    if login:  # urllib would take it for part of the host, and quote it in its error
        headers["Authorization"] = f"Basic {b64encode(unquote_to_bytes(login)).decode()}"
    request = urllib.request.Request(parts._replace(netloc=host).geturl(), body.encode(), headers)
    proxies = urllib.request.ProxyHandler({} if _is_loopback(parts.hostname or "") else None)
    urllib.request.build_opener(_NoRedirects, proxies).open(request, timeout=_TIMEOUT_S).close()
