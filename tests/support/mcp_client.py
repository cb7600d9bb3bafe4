"""`fleetward mcp` as a process, through the official client."""

import json
import os
import sys
from contextlib import contextmanager

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters


class McpClient:
    def __init__(self, portal, client):
        self._portal, self._client = portal, client

    def listed(self):
        return {tool.name: tool for tool in self._portal.call(self._client.list_tools).tools}

    def call(self, tool, **arguments):
        result = self._portal.call(self._client.call_tool, tool, arguments)
        assert not result.is_error, result.content
        text = result.content[0].text
        return json.loads(text) if text.startswith("{") else text

    def refusal(self, tool, **arguments):
        result = self._portal.call(self._client.call_tool, tool, arguments)
        assert result.is_error, result.content
        return result.content[0].text


@contextmanager
def served(server):
    """A server in this process, or the parameters that start one."""
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(server)) as client,
    ):
        yield McpClient(portal, client)


def connected(command, arguments, environment):
    return served(StdioServerParameters(command=command, args=list(arguments), env=environment))


def mcp_tools(*flags, **variables):
    return connected(sys.executable, ["-m", "fleetward", "mcp", *flags], os.environ | variables)
