"""Takes a person's word down to a child, and waits for what the child makes of it.

An order travels as a handler's command does: again and again until it is answered, under one id.
"""

import json
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any
from uuid import uuid4

from fleetward.federation.protocol import CommandReply, RemoteCommand
from fleetward_core.commands import Command, CommandKind
from fleetward_core.errors import FleetwardError
from fleetward_supervisor.actuators.sdk_transport import Registration, SdkTransport

PATIENCE_S = 15


class RemoteCommands:
    def __init__(self, file: Path, ring: Callable[[], None]) -> None:
        self._mailboxes = SdkTransport(file, PATIENCE_S, ring)
        self._answers: dict[str, CommandReply | None] = {}  # to the orders that someone waits for

    @property
    def is_closed(self) -> bool:
        return self._mailboxes.is_closed

    def give(self, host: str, **fields: Any) -> Any:
        """An order is not kept for a child that is away: by its return it may be the wrong one."""
        order = RemoteCommand(id=uuid4().hex, **fields)
        envelope = Command(
            id=order.id,
            kind=CommandKind.MESSAGE,
            instance=host,
            incident=0,
            reason="",
            issued_at=0,
            message=order.model_dump_json(),
        )
        self._answers[order.id] = None
        self._mailboxes.deliver(envelope)
        if (answer := self._answers.pop(order.id)) is None:
            raise FleetwardError(f"the host {host} did not answer; see `fleetward hosts list`")
        if not answer.ok:
            raise FleetwardError(f"on {host}, {answer.result}")
        return json.loads(answer.result)

    def listening(self, host: str, answers: Sequence[CommandReply]) -> AbstractContextManager[None]:
        for answer in answers:
            if answer.id in self._answers:
                self._answers[answer.id] = answer
                self._mailboxes.answer(host, answer.id, answer.ok, None)
        return self._mailboxes.listening(_offer(host))

    def waiting_for(self, host: str) -> list[RemoteCommand]:
        envelopes = self._mailboxes.fetch(_offer(host), ())
        return [RemoteCommand.model_validate_json(each.message or "") for each in envelopes]

    def close(self) -> None:
        self._mailboxes.close()


def _offer(host: str) -> Registration:
    return Registration(listener=host, names=(host,), kinds=frozenset({CommandKind.MESSAGE}))
