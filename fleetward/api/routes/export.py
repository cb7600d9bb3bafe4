"""The route that exports the store, which only the daemon can open while it runs."""

import asyncio
import json
import os
from collections.abc import AsyncIterator
from pathlib import Path

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from fleetward_core.client import Row
from fleetward_core.errors import FleetwardError
from fleetward_store.database import Database
from fleetward_store.export import export_store

_KEEPALIVE_S = 10


def export_route(database: Database) -> Route:
    def export(folder: Path) -> Row:
        try:
            return {"rows": export_store(database, folder)}
        except FleetwardError as error:
            return {"error": str(error)}

    async def answer(folder: Path) -> AsyncIterator[str]:
        """Streams spaces until the export ends, so that the client does not time out."""
        work = asyncio.ensure_future(run_in_threadpool(export, folder))
        while not work.done():
            yield " "
            await asyncio.wait([work], timeout=_KEEPALIVE_S)
        yield json.dumps(work.result())

    async def endpoint(request: Request) -> Response:
        folder = Path(os.fsdecode(await request.body()))
        return StreamingResponse(answer(folder), media_type="application/json")

    return Route("/export", endpoint, methods=["POST"])
