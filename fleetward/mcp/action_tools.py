"""MCP tools with which a supervisor agent requests actions. Guards, modes and budgets apply."""

import time
from typing import Annotated

from pydantic import Field

from fleetward.mcp.caller import Caller, Tool
from fleetward.mcp.inspection_tools import IncidentId, Name, daemon
from fleetward_core.client import Row
from fleetward_core.errors import FleetwardError
from fleetward_core.vocabulary import LONGEST_MESSAGE, Action, DecisionStatus

_Text = Annotated[str, Field(min_length=1, max_length=LONGEST_MESSAGE)]

_PATIENCE_S = 45  # clients time a tool out after a minute
_POLL_S = 0.25
_UNDER_WAY = "It is under way. Do not ask again; `get_incident` will show how it went."
_MEANINGS = {
    DecisionStatus.CONFIRMED: "It was done.",
    DecisionStatus.UNCONFIRMED: "It was tried, but was not seen to work. Look before you go on.",
    DecisionStatus.HELD: "It waits, and is tried again by itself. Do not ask again.",
    DecisionStatus.PROPOSED: "A person has been asked to approve it. Do not ask again.",
    DecisionStatus.APPROVED: _UNDER_WAY,
    DecisionStatus.ACTING: _UNDER_WAY,
}


def tools(caller: Caller) -> list[Tool]:
    def name() -> str:
        try:
            return caller.identity().name
        except FleetwardError:
            return "an MCP client"

    def request(action: Action, instance: str, text: str) -> Row:
        asked = {"action": action, "instance": instance, "text": text, "by": name()}
        number, deadline = (
            caller.ask_as_supervisor("requests", asked),
            time.monotonic() + _PATIENCE_S,
        )
        while True:
            step = daemon(caller).incident(number)["decisions"][0]
            is_judged = step["guard"] or step["result"]
            if is_judged or time.monotonic() > deadline:
                meaning = _MEANINGS.get(step["status"], "It was not done, and will not be.")
                outcome = {key: step[key] for key in ("status", "guard", "result")}
                return {"id": number, **outcome, "meaning": meaning}
            time.sleep(_POLL_S)

    def send(instance: Name, message: _Text, interrupt: bool = False) -> Row:
        """Send an instance a message. With `interrupt`, its running turn is cancelled first.

        Otherwise a message to a pane waits for the turn to end, and is refused if that takes long.
        """
        return request(Action.INTERRUPT if interrupt else Action.INTERVENE, instance, message)

    def spawn(like: Name, task: _Text) -> Row:
        """Start a new agent on a task, with the command and folder of the live instance `like`."""
        return request(Action.SPAWN_HELPER, like, task)

    def terminate(instance: Name, reason: _Text) -> Row:
        """Stop an instance for good. Its files stay, and a person is told your reason."""
        return request(Action.TERMINATE, instance, reason)

    def escalate(id: IncidentId, note: _Text) -> str:
        """Call a person to an open incident now. Say what you found and what they should do."""
        caller.ask_as_supervisor("escalations", {"id": id, "note": note, "by": name()})
        return "A person has been called."

    return [Tool(send, destroys=True), Tool(spawn), Tool(terminate, destroys=True), Tool(escalate)]
