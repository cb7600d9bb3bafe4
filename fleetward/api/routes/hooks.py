"""The routes that `fleetward hook` calls. They are not public."""

import time
from collections.abc import Callable

from pydantic import BaseModel
from starlette.requests import Request
from starlette.routing import Route

from fleetward.api.routes.control import read_body, route
from fleetward_collector.headless import HeadlessWatcher
from fleetward_collector.hooks import Hook, parse_hook
from fleetward_collector.transcripts.follower import TranscriptFollower
from fleetward_core.actions import HookOperation
from fleetward_core.client import Row
from fleetward_supervisor.actuators.hooks import HookActuator

_LONGEST_DELAY_S = 3600


class _Receipt(BaseModel):
    recipient: str
    id: str


def hook_routes(
    follower: TranscriptFollower | HeadlessWatcher,
    actuator: HookActuator,
    clock: Callable[[], float],
    ignores: Callable[[Hook], bool] = lambda _: False,
) -> list[Route]:
    def call(request: Request, body: bytes) -> Row:
        hook = parse_hook(body, clock() - _delay_s(request))
        instance = follower.instance_of(hook)
        if instance is None and (request.query_params.get("pane_only") == "1" or ignores(hook)):
            return {}
        # Outside a pane, a remedy goes only to a hook of the conversation that it was meant for.
        answer = actuator.answer(instance or hook.conversation, hook)
        if not (answer and hook.is_end_of_turn):  # a stop that is refused ends no turn
            follower.take(hook)
        if answer is None:
            return {}
        if answer.operation == HookOperation.STOP and hook.run == hook.conversation:
            follower.take(hook.as_interrupt())
        return {
            "output": answer.output,
            "receipt": {"recipient": answer.recipient, "id": answer.id},
        }

    def confirm(_: Request, body: bytes) -> Row:
        receipt = read_body(_Receipt, body)
        actuator.confirm(receipt.recipient, receipt.id)
        return {}

    return [
        route("POST", "/hook", call, is_urgent=True),
        route("POST", "/hook/receipt", confirm, is_urgent=True),
    ]


def _delay_s(request: Request) -> float:
    """How long the request has waited. Dated by its arrival, a prompt could follow its own turn."""
    try:
        delay_s = time.time() - float(request.query_params.get("sent_at", ""))
    except ValueError:
        return 0
    return delay_s if 0 < delay_s < _LONGEST_DELAY_S else 0
