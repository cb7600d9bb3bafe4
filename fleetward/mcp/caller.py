"""Identifies the agent that started this MCP server, and calls the daemon on its behalf."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import psutil

from fleetward_core.errors import FleetwardError
from fleetward_core.home import HOME_VARIABLE, Home
from fleetward_core.vocabulary import BINDING_ATTRIBUTE
from fleetward_sdk.connection import Connection
from fleetward_sdk.identity import Identity, identify, inherited

_IDENTITY = "OTEL_RESOURCE_ATTRIBUTES"
_AGENT_VARIABLES = (_IDENTITY, HOME_VARIABLE, "XDG_DATA_HOME", "FLEETWARD_PORT")
_ANCESTORS = 6


@dataclass(frozen=True)
class Tool:
    """A function offered as an MCP tool, with its hints for the client."""

    function: Callable[..., Any]
    reads_only: bool = False
    destroys: bool = False


class Caller:
    """The agent that this MCP server acts for."""

    def __init__(self, name: str | None = None) -> None:
        _restore_environment()
        self.home = Home.locate()
        self._identity = own = inherited()
        if own and name not in (None, own.name):
            raise FleetwardError(f"this agent's token is for {own.name!r}, and not for {name!r}")
        if name is not None:
            self._identity = identify(name, None)

    def identity(self) -> Identity:
        """Returns the agent's identity. If `run` did not start it, the daemon finds it by pid."""
        if self._identity is None:
            name = self.ask_as_supervisor("whose", [process.pid for process in _ancestors()])
            if name is None:
                raise FleetwardError(
                    "it is not known which instance you are; start the agent with `fleetward run` "
                    "or in tmux, or this server with `fleetward mcp --instance NAME`"
                )
            self._identity = Identity(name)
        return self._identity

    def ask(self, path: str, request: object) -> Any:
        """Calls a route under /own/, with the instance's own token."""
        return Connection(self.home, self.identity()).call(path, request)

    def ask_as_supervisor(self, path: str, request: object) -> Any:
        return Connection(self.home).call(path, request)


def _restore_environment() -> None:
    """Copies our variables from the client's process, as clients pass few to an MCP server."""
    if inherited():
        return
    for process in _ancestors():
        with suppress(psutil.Error, OSError):
            theirs = process.environ()
            if f"{BINDING_ATTRIBUTE}=" in theirs.get(_IDENTITY, ""):
                os.environ[_IDENTITY] = theirs[_IDENTITY]
                for name in theirs.keys() & set(_AGENT_VARIABLES):
                    os.environ.setdefault(name, theirs[name])
                return


def _ancestors() -> list[psutil.Process]:
    """Returns the parent processes below tmux, whose server has another agent's variables."""
    found = []
    with suppress(psutil.Error, OSError):
        for process in psutil.Process().parents()[:_ANCESTORS]:
            if process.name().startswith("tmux"):
                break
            found.append(process)
    return found
