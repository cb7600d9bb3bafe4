"""The route that serves pages of events to subscribers."""

from typing import Annotated

from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.routing import Route

from fleetward.api.routes.control import read_body, route
from fleetward_core.client import Row
from fleetward_store.database import Database
from fleetward_store.stream import Stream


class _PageRequest(BaseModel):
    cursor: str | None
    since: Annotated[float, Field(ge=0, lt=1e11)]  # used if there is no cursor yet
    types: list[str]
    instance: str | None


def stream_route(database: Database) -> Route:
    stream = Stream(database)

    def read(_: Request, body: bytes) -> Row:
        asked = read_body(_PageRequest, body)
        cursor = stream.cursor_at(asked.since) if asked.cursor is None else asked.cursor
        return stream.page(cursor, asked.types, asked.instance)

    return route("POST", "/events", read)
