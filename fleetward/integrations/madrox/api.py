"""A client of the HTTP API of Madrox, an orchestrator of coding agents."""

import json
import re
from http import HTTPStatus

from fleetward.integrations.madrox.records import MadroxInstance
from fleetward_collector.clients import profile_named
from fleetward_collector.dialects.base import text
from fleetward_collector.transcripts.reader import Row
from fleetward_core.content.json_values import json_object
from fleetward_core.errors import FleetwardError
from fleetward_core.http_client import JSON_CONTENT, HttpClient, NoResponseError
from fleetward_core.vocabulary import Activity
from fleetward_terminal.capture import Capture
from fleetward_terminal.screen import ScreenReading, read_screen

_READ_TIMEOUT_S, _TOOL_TIMEOUT_S = 5, 90  # a spawn answers only once its agent has started
_MAX_RESPONSE_BYTES = 32 * 2**20
_SHELL_PROMPT = re.compile(r"(?:[$#]|\s%)\Z")


class MadroxError(FleetwardError):
    """Madrox could not be reached, or refused a call."""


class MadroxApi:
    """Lists Madrox's instances, reads their screens and calls its tools."""

    def __init__(self, url: str) -> None:
        self.url = url
        self._http = HttpClient(url, _READ_TIMEOUT_S, max_response_bytes=_MAX_RESPONSE_BYTES)

    def agents(self) -> list[MadroxInstance]:
        listed = self._request("/instances").get("instances")
        if not isinstance(listed, dict | list):
            raise MadroxError(f"what answers at {self.url} lists no instances")
        rows = listed.values() if isinstance(listed, dict) else listed
        return [agent for row in rows if (agent := MadroxInstance.read(row))]

    def screen(self, agent: MadroxInstance) -> tuple[ScreenReading, str]:
        """Madrox strips styles, so a dimmed suggestion reads as a draft: the safer mistake."""
        content = self._request(f"/instances/{agent.id}/terminal?lines=1").get("content")
        profile = profile_named(agent.client)
        if profile is None or not isinstance(content, str):
            return ScreenReading(agent.client, Activity.UNKNOWN), ""
        capture = Capture(content.encode(errors="replace").decode())
        reading, shown = read_screen(capture, profile), "\n".join(capture.lines).rstrip()
        if reading.activity == Activity.UNKNOWN and _SHELL_PROMPT.search(shown[-200:]):
            reading = ScreenReading(agent.client, Activity.EXITED)
        return reading, shown

    def use(self, tool: str, **arguments: object) -> Row:
        """Calls a tool. Failures have status 200, and success does not prove delivery."""
        given = {key: value for key, value in arguments.items() if value is not None}
        reply = self._request("/tools/execute", {"tool": tool, "arguments": given})
        if reply.get("success") is False or reply.get("status") == "failed":
            why = text(reply.get("error") or reply.get("message")) or "it gave no reason"
            raise MadroxError(f"Madrox's {tool} failed: {why}")
        return reply

    def _request(self, path: str, call: Row | None = None) -> Row:
        try:
            if call:
                body = json.dumps(call).encode()
                response = self._http.request(
                    "POST", path, body, JSON_CONTENT, timeout_s=_TOOL_TIMEOUT_S
                )
            else:
                response = self._http.request("GET", path)
        except NoResponseError as error:
            raise MadroxError(f"Madrox did not answer at {self.url}: {error}") from error
        reply = json_object(response.text)
        if response.status != HTTPStatus.OK:
            why = text(reply.get("detail")) or response.reason
            raise MadroxError(f"Madrox answered {response.status}: {why}")
        return reply
