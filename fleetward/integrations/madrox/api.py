"""Madrox's HTTP API."""

import json
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from urllib.parse import urlsplit

from fleetward.integrations.madrox.records import MadroxInstance
from fleetward_collector.clients import profile_named
from fleetward_collector.dialects.base import json_object, text
from fleetward_collector.transcripts.reader import Row
from fleetward_core.errors import FleetwardError
from fleetward_core.vocabulary import Activity
from fleetward_terminal.capture import Capture
from fleetward_terminal.screen import ScreenReading, read_screen

_READ_S, _TOOL_S = 5, 90  # a spawn answers only once its agent has started
_REPLY_BYTES = 32 * 2**20


class MadroxError(FleetwardError):
    pass


@dataclass(frozen=True)
class MadroxApi:
    url: str

    def members(self) -> list[MadroxInstance]:
        listed = self._request("/instances").get("instances")
        if not isinstance(listed, dict | list):
            raise MadroxError(f"what answers at {self.url} lists no instances")
        rows = listed.values() if isinstance(listed, dict) else listed
        return [member for row in rows if (member := MadroxInstance.read(row))]

    def screen(self, member: MadroxInstance) -> tuple[ScreenReading, str]:
        """It has no styles, so a dimmed suggestion reads as a draft, which is the safe mistake."""
        content = self._request(f"/instances/{member.id}/terminal?lines=1").get("content")
        profile = profile_named(member.client)
        if profile is None or not isinstance(content, str):
            return ScreenReading(member.client, Activity.UNKNOWN), ""
        capture = Capture(content.encode(errors="replace").decode())
        return read_screen(capture, profile), "\n".join(capture.lines).rstrip()

    def use(self, tool: str, **arguments: object) -> Row:
        """A failure comes with status 200. A success does not prove that the agent got anything."""
        given = {key: value for key, value in arguments.items() if value is not None}
        reply = self._request("/tools/execute", {"tool": tool, "arguments": given})
        if reply.get("success") is False or reply.get("status") == "failed":
            why = text(reply.get("error") or reply.get("message")) or "it gave no reason"
            raise MadroxError(f"Madrox's {tool} failed: {why}")
        return reply

    def _request(self, path: str, call: Row | None = None) -> Row:
        url = urlsplit(self.url)
        connect = HTTPSConnection if url.scheme == "https" else HTTPConnection
        connection = connect(url.netloc, timeout=_TOOL_S if call else _READ_S)
        try:
            body, headers = call and json.dumps(call), {"Content-Type": "application/json"}
            method = "POST" if call else "GET"
            connection.request(method, url.path.rstrip("/") + path, body or None, headers)
            response = connection.getresponse()
            reply = json_object(response.read(_REPLY_BYTES).decode(errors="replace"))
        except (OSError, HTTPException) as error:
            raise MadroxError(f"Madrox did not answer at {self.url}: {error}") from error
        finally:
            connection.close()
        if response.status != HTTPStatus.OK:
            why = text(reply.get("detail")) or response.reason
            raise MadroxError(f"Madrox answered {response.status}: {why}")
        return reply
