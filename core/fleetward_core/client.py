"""The client of the daemon's read and control API, used by the CLI and the dashboard."""

import json
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from http import HTTPStatus
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

from fleetward_core.compat import Self
from fleetward_core.errors import FleetwardError, UnknownResultError
from fleetward_core.home import Home

if TYPE_CHECKING:
    from fleetward_core.incidents import Incident, StateInterval

Row = dict[str, Any]

LOOPBACK = "127.0.0.1"

_START_S = 60  # a daemon publishes its address before it has loaded its libraries


@dataclass(frozen=True)
class DaemonClient:
    """Has a method for each route of the API. A refusal raises `FleetwardError`."""

    port: int
    token: str
    timeout_s: float = 120
    pid: int | None = None
    announced_at: float = 0.0

    @classmethod
    def find(cls, home: Home) -> Self | None:
        address = home.daemon()
        if address is None:
            return None
        return cls(address.port, home.token(), pid=address.pid, announced_at=home.announced_at())

    def within(self, timeout_s: float) -> Self:
        """A copy with this timeout, or a longer one while the daemon may still be starting."""
        starting_s = min(self.announced_at + _START_S - time.time(), _START_S)
        return replace(self, timeout_s=max(timeout_s, starting_s))

    def about(self) -> Row:
        return dict(json.loads(self.request("GET", "about")))

    def status(self, everything: bool = False, project: str | None = None) -> list[Row]:
        return list(self._get("status", all=int(everything), project=project))

    def incidents(self, limit: int | None = None, project: str | None = None) -> list[Row]:
        return list(self._get("incidents", limit=limit or None, project=project))

    def kpis(self, project: str | None = None) -> list[Row]:
        return list(self._get("kpis", project=project))

    def view(self, name: str, **choices: object) -> Row:
        """The data of one dashboard page."""
        return dict(self._get(f"views/{name}", **choices))

    def query(self, sql: str) -> bytes:
        """The result as an Arrow IPC stream."""
        return self.request("POST", "query", sql.encode(errors="replace"))

    def import_documents(self, documents: list[bytes]) -> Row:
        return dict(json.loads(self.request("POST", "import", b"\n".join(documents))))

    def add_past(self, incidents: Sequence["Incident"]) -> int:
        body = json.dumps([asdict(incident) for incident in incidents]).encode()
        return int(json.loads(self.request("POST", "incidents", body))["new"])

    def add_past_states(self, states: Sequence["StateInterval"]) -> None:
        self.request("POST", "states", json.dumps([asdict(state) for state in states]).encode())

    def incident(self, incident_id: int) -> Row:
        return dict(json.loads(self.request("GET", f"incidents/{incident_id}")))

    def answer(self, incident_id: int, word: str) -> None:
        """`word` is approve, reject, acknowledge, right or wrong."""
        self.request("POST", f"incidents/{incident_id}/{word}")

    def steer(self, instance: str | None, **change: object) -> Row:
        """Sets `mode` or `paused` for an instance, or with None for the whole fleet."""
        body = json.dumps({"instance": instance, **change}).encode()
        return dict(json.loads(self.request("POST", "steer", body)))

    def peek(self, instance: str) -> Row:
        return dict(self._post("peek", {"instance": instance}))

    def send(self, instance: str, text: str, interrupt: bool = False) -> Row:
        return dict(
            self._post("send", {"instance": instance, "text": text, "interrupt": interrupt})
        )

    def choose(self, asked: int | str, choice: str) -> Row:
        """Answers a dialog or a question, which is named by its id or by its incident's number."""
        return dict(self._post("choices", {"id": asked, "choice": choice}))

    def instance_of(self, pids: Sequence[int]) -> str | None:
        """The instance whose agent is one of these processes."""
        return self._post("whose", pids) or None

    def request(self, method: str, path: str, body: bytes | None = None) -> bytes:
        from fleetward_core.http_client import HttpClient, NoResponseError  # `--help` needs none

        http = HttpClient(f"http://{LOOPBACK}:{self.port}", self.timeout_s)
        headers = {"Authorization": f"Bearer {self.token}"}
        try:
            response = http.request(
                method, f"/api/v1/{path}", body, headers, while_waiting=self._check_not_suspended
            )
        except NoResponseError as error:
            is_unsent = isinstance(error.__cause__, ConnectionRefusedError)
            failure = FleetwardError if is_unsent else UnknownResultError
            raise failure(f"the daemon on port {self.port} did not answer: {error}") from error
        if response.status != HTTPStatus.OK:
            is_unknown = response.status == HTTPStatus.GATEWAY_TIMEOUT
            raise (UnknownResultError if is_unknown else FleetwardError)(response.text)
        return response.content

    def _get(self, path: str, /, **choices: object) -> Any:
        """A choice that is None is left out."""
        given = {key: value for key, value in choices.items() if value is not None}
        return json.loads(self.request("GET", f"{path}?{urlencode(given, errors='replace')}"))

    def _post(self, path: str, content: object) -> Any:
        body = json.dumps(content, ensure_ascii=False).encode(errors="replace")
        return json.loads(self.request("POST", path, body))

    def _check_not_suspended(self) -> None:
        """The kernel accepts connections for a suspended process, which would never answer."""
        if self.pid and _is_suspended(self.pid):
            raise UnknownResultError(
                "the daemon is suspended, so no agent is watched; "
                f"`kill -CONT {self.pid}` resumes it"
            ) from None


def _is_suspended(pid: int) -> bool:
    import psutil

    with suppress(psutil.Error):
        return psutil.Process(pid).status() == psutil.STATUS_STOPPED
    return False
