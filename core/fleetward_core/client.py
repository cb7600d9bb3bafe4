"""The client of the daemon's read and control API."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from http import HTTPStatus
from typing import Any, Self
from urllib.parse import urlencode

from fleetward_core.errors import FleetwardError
from fleetward_core.home import Home
from fleetward_core.incidents import Incident

Row = dict[str, Any]

LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class DaemonClient:
    port: int
    token: str
    timeout_s: float = 120

    @classmethod
    def find(cls, home: Home) -> Self | None:
        address = home.daemon()
        return cls(address.port, home.token()) if address else None

    def about(self) -> Row:
        return dict(json.loads(self.request("GET", "about")))

    def status(self, everything: bool = False) -> list[Row]:
        return list(json.loads(self.request("GET", f"status?all={everything:d}")))

    def incidents(self, limit: int | None = None) -> list[Row]:
        return list(json.loads(self.request("GET", f"incidents?limit={limit or ''}")))

    def kpis(self) -> list[Row]:
        return list(json.loads(self.request("GET", "kpis")))

    def view(self, name: str, **choices: object) -> Row:
        """What one of the dashboard's pages shows. A choice that is None is left out."""
        given = {key: value for key, value in choices.items() if value is not None}
        query = urlencode(given, errors="replace")
        return dict(json.loads(self.request("GET", f"views/{name}?{query}")))

    def query(self, sql: str) -> bytes:
        """The result as an Arrow IPC stream."""
        return self.request("POST", "query", sql.encode(errors="replace"))

    def import_documents(self, documents: list[bytes]) -> Row:
        return dict(json.loads(self.request("POST", "import", b"\n".join(documents))))

    def add_past(self, incidents: Sequence[Incident]) -> int:
        body = json.dumps([asdict(incident) for incident in incidents]).encode()
        return int(json.loads(self.request("POST", "incidents", body))["new"])

    def incident(self, incident_id: int) -> Row:
        return dict(json.loads(self.request("GET", f"incidents/{incident_id}")))

    def answer(self, incident_id: int, word: str) -> None:
        """The word is approve, reject, acknowledge, right or wrong."""
        self.request("POST", f"incidents/{incident_id}/{word}")

    def steer(self, instance: str | None, **change: object) -> Row:
        """Sets `mode` or `paused`. With no instance, for the fleet."""
        body = json.dumps({"instance": instance, **change}).encode()
        return dict(json.loads(self.request("POST", "steer", body)))

    def request(self, method: str, path: str, body: bytes | None = None) -> bytes:
        from http.client import HTTPConnection, HTTPException  # slow, and `--help` needs none

        # http.client, unlike urllib, never hands the token to a proxy named in the environment.
        connection = HTTPConnection(LOOPBACK, self.port, timeout=self.timeout_s)
        try:
            headers = {"Authorization": f"Bearer {self.token}"}
            connection.request(method, f"/api/v1/{path}", body, headers)
            response = connection.getresponse()
            content = response.read()
        except (OSError, HTTPException) as error:
            raise FleetwardError(
                f"the daemon on port {self.port} did not answer: {error}"
            ) from error
        finally:
            connection.close()
        if response.status != HTTPStatus.OK:
            raise FleetwardError(content.decode(errors="replace"))
        return content
