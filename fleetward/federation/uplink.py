"""A child daemon's link to its parent: sends reports, and polls for directives and commands.

The child opens every connection, so it needs no open port. The link never blocks a tick.
"""

import json
import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from urllib.parse import quote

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
from fleetward_core.http_client import PROTOBUF_CONTENT, HttpClient, NoResponseError
from fleetward_core.settings import Settings
from fleetward_core.vocabulary import PARENT
from fleetward_store.journal import Journal
from fleetward_supervisor.overrides import Overrides

_LONGEST_ROUND_S = 5
_TIMEOUT_S = 30
_MAX_EXCHANGES = 10  # in one round, while there is more to report or to reply

log = logging.getLogger(__name__)


@dataclass
class Uplink:
    """A periodic task calls `sync`. A report that fails stays in the backlog for the next."""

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
        self._directive = Directive(), -math.inf
        self._replies: list[CommandReply] = []  # kept until the parent has them
        self._http = HttpClient(self.settings.hosts.parent or "", _TIMEOUT_S)

    def directive(self) -> Directive:
        """The parent's latest directive, or an empty one if that is too old to trust."""
        directive, received_at = self._directive
        is_fresh = abs(self.clock() - received_at) <= self.settings.blind_after_s
        return directive if is_fresh else Directive()

    def sync(self) -> None:
        try:
            for _ in range(_MAX_EXCHANGES):
                has_more = False
                try:
                    has_more = self._report()
                finally:  # the parent's pause must arrive even while reports fail
                    self._poll(0 if has_more or self._replies else self.round_s)
                if not (has_more or self._replies):
                    break
        except _ParentUnavailableError as error:
            warning = f"the parent is not getting reports ({error}); they are kept for it"
            if warning != self.warning:
                log.warning("%s", warning)
            self.warning = warning
        else:
            if self.warning:
                log.info("the parent gets reports again")
            self.warning = None

    def _report(self) -> bool:
        """Sends one page of the backlog. Returns whether more may be waiting."""
        page = self.backlog.next_page(self.clock())
        report = HostReport(snapshot=self.snapshot(), cases=page.cases, states=page.states)
        headers = PROTOBUF_CONTENT | {"Content-Encoding": "gzip"}
        self._post("logs", as_otlp(self.settings.hosts.name or "", report), headers)
        self.backlog.acknowledge(page)
        return page.is_full

    def _poll(self, wait_s: float) -> None:
        is_paused = PARENT in self.overrides.paused()
        poll = PollRequest(answers=self._replies, paused=is_paused, wait_s=wait_s)
        content = self._post("orders", poll.model_dump_json().encode(), {})
        try:
            response = PollResponse.model_validate_json(content)
        except ValueError:
            raise _ParentUnavailableError("its answer is not a parent's") from None
        self._directive = response.ruling, self.clock()
        if response.ruling.paused != is_paused:
            self.overrides.set_paused(PARENT, response.ruling.paused)
        self._replies = [self._run_command(command) for command in response.orders]

    def _run_command(self, command: RemoteCommand) -> CommandReply:
        """Handled like a local operator's command, so every guard applies."""
        path, content = str(command.kind), command.content
        try:
            if command.incident:
                self._check_is_current(command.incident, content.get("word"))
                content = content | {"id": command.incident.id}
            if command.kind == "answer":
                path = f"incidents/{content['id']}/{quote(content['word'], safe='')}"
            result = self.own_api.request("POST", path, json.dumps(content).encode())
        except FleetwardError as error:
            return CommandReply(id=command.id, ok=False, result=str(error))
        return CommandReply(id=command.id, ok=True, result=result.decode())

    def _check_is_current(self, version: IncidentVersion, word: object) -> None:
        """Refuses a command that was given for another incident, or for an earlier proposal."""
        incident = next(iter(self.journal.incidents("WHERE id = $id", id=version.id)), None)
        if incident is None or abs(incident.detected_at - version.detected_at) > 1:
            raise FleetwardError(
                "that incident is from a store that was moved aside; "
                f"`fleetward hosts forget {self.settings.hosts.name}` closes it"
            )
        has_new_decision = len(self.journal.decisions([incident])) != version.decisions
        if has_new_decision and word in ("approve", "reject"):
            raise FleetwardError("that proposal has just been overtaken; look at it again")

    def _post(self, route: str, body: bytes, headers: dict[str, str]) -> bytes:
        hosts = self.settings.hosts
        token = hosts.token and hosts.token.get_secret_value()
        headers = headers | {HOST_HEADER: hosts.name or "", "Authorization": f"Bearer {token}"}
        try:
            response = self._http.request("POST", f"{ROUTES}/{route}", body, headers)
        except NoResponseError as error:
            raise _ParentUnavailableError(error) from error
        if response.status != HTTPStatus.OK:
            raise _ParentUnavailableError(
                f"it answers {response.status}: {response.text[:200].strip()}"
            )
        return response.content


class _ParentUnavailableError(Exception):
    """The parent cannot be reached, or refused a request."""
