"""The route that subscribers read from."""

from typing import Annotated

from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.routing import Route

from fleetward.api.routes.control import read_body, route
from fleetward_core.client import Row
from fleetward_store.database import Database
from fleetward_store.stream import Stream


class _Reading(BaseModel):
    cursor: str | None
    since: Annotated[float, Field(ge=0, lt=1e11)]  # for one that has no cursor yet
    types: list[str]
    instance: str | None


def stream_route(database: Database) -> Route:
    stream = Stream(database)

    def read(_: Request, body: bytes) -> Row:
        asked = read_body(_Reading, body)
        cursor = stream.cursor_at(asked.since) if asked.cursor is None else asked.cursor
        return stream.page(cursor, asked.types, asked.instance)

    return route("POST", "/events", read)
