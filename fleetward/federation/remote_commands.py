"""Forwards an operator's command to a child daemon and returns its result."""

import json
from typing import Any
from uuid import uuid4

from fleetward.federation.protocol import CommandReply, RemoteCommand
from fleetward_core.errors import FleetwardError, UnknownResultError
from fleetward_core.mailbox import Mailbox

_TIMEOUT_S = 15


class RemoteCommands:
    """The parent's commands, each waiting in `mailbox` for the poll of the host that it is for."""

    def __init__(self) -> None:
        self.mailbox = Mailbox[tuple[str, RemoteCommand], CommandReply](
            _TIMEOUT_S, recipient_of=lambda envelope: envelope.message[0]
        )

    def run(self, host: str, **fields: Any) -> Any:
        """A command is not kept for an unreachable child, since it may be wrong by its return."""
        command = RemoteCommand(id=uuid4().hex, **fields)
        reply = self.mailbox.send(command.id, (host, command)).reply
        if reply is None:
            raise UnknownResultError(f"the host {host} did not answer; see `fleetward hosts list`")
        if not reply.ok:
            raise FleetwardError(f"on {host}, {reply.result}")
        return json.loads(reply.result)
