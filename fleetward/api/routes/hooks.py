"""The routes that `fleetward hook` calls. They are not public."""

from collections.abc import Callable

from pydantic import BaseModel
from starlette.requests import Request
from starlette.routing import Route

from fleetward.api.routes.control import read_body, route
from fleetward_collector.hooks import parse_hook
from fleetward_collector.transcripts.follower import TranscriptFollower
from fleetward_core.client import Row
from fleetward_supervisor.actuators.hooks import HookActuator


class _Receipt(BaseModel):
    recipient: str
    id: str


def hook_routes(
    follower: TranscriptFollower, actuator: HookActuator, clock: Callable[[], float]
) -> list[Route]:
    def call(_: Request, body: bytes) -> Row:
        hook = parse_hook(body, clock())
        follower.take(hook)
        instance = follower.instance_of(hook)
        return actuator.answer(instance, hook) if instance else {}

    def confirm(_: Request, body: bytes) -> Row:
        receipt = read_body(_Receipt, body)
        actuator.confirm(receipt.recipient, receipt.id)
        return {}

    return [
        route("POST", "/hook", call, is_urgent=True),
        route("POST", "/hook/receipt", confirm, is_urgent=True),
    ]
