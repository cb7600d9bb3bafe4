"""The child's side: reports to the parent, and fetches its rulings and orders.

The child makes every connection, so it needs no open port. Nothing here is in a tick's way.
"""

import json
import logging
import math
import ssl
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from urllib.parse import quote, urlsplit

from fleetward.federation.backlog import Backlog
from fleetward.federation.protocol import (
    HOST_HEADER,
    ROUTES,
    CommandReply,
    Directive,
    HostReport,
    IncidentVersion,
    PollRequest,
    PollResponse,
    RemoteCommand,
    Snapshot,
    as_otlp,
)
from fleetward_core.client import DaemonClient
from fleetward_core.errors import FleetwardError
from fleetward_core.settings import Settings
from fleetward_core.vocabulary import PARENT
from fleetward_store.journal import Journal
from fleetward_supervisor.overrides import Overrides

_LONGEST_ROUND_S = 5
_TIMEOUT_S = 30
_TURNS = 10  # in one round, while there is more to send or to answer

log = logging.getLogger(__name__)


@dataclass
class Uplink:
    settings: Settings
    backlog: Backlog
    snapshot: Callable[[], Snapshot]
    journal: Journal
    overrides: Overrides
    own_api: DaemonClient
    clock: Callable[[], float]

    def __post_init__(self) -> None:
        self.round_s = min(self.settings.tick_s, _LONGEST_ROUND_S)
        self.warning: str | None = None
        self._ruling = Directive(), -math.inf
        self._answers: list[CommandReply] = []  # kept until the parent has them
        self._url = urlsplit(self.settings.hosts.parent or "")
        # Once, since reading the authorities' certificates takes longer than a report.
        self._tls = ssl.create_default_context() if self._url.scheme == "https" else None

    def ruling(self) -> Directive:
        """With the parent away, a host knows only what it sees."""
        ruling, given_at = self._ruling
        return (
            ruling if abs(self.clock() - given_at) <= self.settings.blind_after_s else Directive()
        )

    def go_round(self) -> None:
        try:
            for _ in range(_TURNS):
                has_more = False
                try:
                    has_more = self._report()
                finally:  # a pause must come down even while no report can go up
                    self._poll(0 if has_more or self._answers else self.round_s)
                if not (has_more or self._answers):
                    break
        except _AwayError as error:
            warning = f"the parent is not getting reports ({error}); they are kept for it"
            if warning != self.warning:
                log.warning("%s", warning)
            self.warning = warning
        else:
            if self.warning:
                log.info("the parent gets reports again")
            self.warning = None

    def _report(self) -> bool:
        page = self.backlog.next_page(self.clock())
        report = HostReport(snapshot=self.snapshot(), cases=page.cases, states=page.states)
        protobuf = {"Content-Type": "application/x-protobuf", "Content-Encoding": "gzip"}
        self._post("logs", as_otlp(self.settings.hosts.name or "", report), protobuf)
        self.backlog.stored(page)
        return page.is_full

    def _poll(self, wait_s: float) -> None:
        is_paused = PARENT in self.overrides.paused()
        poll = PollRequest(answers=self._answers, paused=is_paused, wait_s=wait_s)
        content = self._post("orders", poll.model_dump_json().encode(), {})
        try:
            reply = PollResponse.model_validate_json(content)
        except ValueError:
            raise _AwayError("its answer is not a parent's") from None
        self._ruling = reply.ruling, self.clock()
        if reply.ruling.paused != is_paused:
            self.overrides.set_paused(PARENT, reply.ruling.paused)
        self._answers = [self._obey(order) for order in reply.orders]

    def _obey(self, order: RemoteCommand) -> CommandReply:
        """By the same door as the word of a person on this host, so past no guard."""
        path, content = str(order.kind), order.content
        try:
            if order.incident:
                self._check(order.incident, content.get("word"))
                content = content | {"id": order.incident.id}
            if order.kind == "answer":
                path = f"incidents/{content['id']}/{quote(content['word'], safe='')}"
            result = self.own_api.request("POST", path, json.dumps(content).encode())
        except FleetwardError as error:
            return CommandReply(id=order.id, ok=False, result=str(error))
        return CommandReply(id=order.id, ok=True, result=result.decode())

    def _check(self, seen: IncidentVersion, word: object) -> None:
        incident = next(iter(self.journal.incidents("WHERE id = $id", id=seen.id)), None)
        if incident is None or abs(incident.detected_at - seen.detected_at) > 1:
            raise FleetwardError(
                "that incident is from a store that was moved aside; "
                f"`fleetward hosts forget {self.settings.hosts.name}` closes it"
            )
        has_moved_on = len(self.journal.decisions([incident])) != seen.decisions
        if has_moved_on and word in ("approve", "reject"):
            raise FleetwardError("that proposal has just been overtaken; look at it again")

    def _post(self, route: str, body: bytes, headers: dict[str, str]) -> bytes:
        hosts, url = self.settings.hosts, self._url
        token = hosts.token and hosts.token.get_secret_value()
        headers = headers | {HOST_HEADER: hosts.name or "", "Authorization": f"Bearer {token}"}
        # http.client follows no redirect and no proxy, so the token goes nowhere else.
        connect = partial(HTTPSConnection, context=self._tls) if self._tls else HTTPConnection
        connection = connect(url.netloc, timeout=_TIMEOUT_S)
        try:
            connection.request("POST", f"{url.path.rstrip('/')}{ROUTES}/{route}", body, headers)
            response = connection.getresponse()
            content = response.read()
        except ssl.SSLCertVerificationError as error:
            raise _AwayError(
                f"its certificate is not trusted: {error.verify_message.removesuffix('.')}; "
                "for a private one, set SSL_CERT_FILE and start again"
            ) from error
        except (OSError, HTTPException, UnicodeError) as error:
            raise _AwayError(getattr(error, "strerror", None) or error) from error
        finally:
            connection.close()
        if response.status != HTTPStatus.OK:
            reason = content[:200].decode(errors="replace").strip()
            raise _AwayError(f"it answers {response.status}: {reason}")
        return content


class _AwayError(Exception):
    pass
