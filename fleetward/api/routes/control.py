"""The routes that `DaemonClient` calls to read and control the daemon. They are not public."""

import asyncio
import json
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http import HTTPStatus
from typing import TypeVar

from pydantic import BaseModel, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from fleetward.api.importer import Importer
from fleetward.api.queries import Queries
from fleetward.federation.relay import Relay
from fleetward_core.client import Row
from fleetward_core.errors import FleetwardError, UnknownResultError
from fleetward_core.incidents import Incident, StateInterval
from fleetward_core.views import View
from fleetward_core.vocabulary import FLEET, Mode, Verdict
from fleetward_supervisor.loop import Supervisor

_Body = TypeVar("_Body", bound=BaseModel)

_ARROW = "application/vnd.apache.arrow.stream"
_LOOKUP_S = 2
_URGENT_THREADS = 16

log = logging.getLogger(__name__)


def routes(
    queries: Queries,
    supervisor: Supervisor,
    importer: Importer,
    about: Callable[[], Row],
    daemon_status: Callable[[], View],
    relay: Relay,
) -> list[Route]:
    def project(request: Request) -> str | None:
        return request.query_params.get("project")

    def incidents(request: Request, _: bytes) -> list[Row]:
        limit = request.query_params.get("limit", "")
        return queries.incidents(int(limit) if limit.isdecimal() else None, project(request))

    def status(request: Request, _: bytes) -> list[Row]:
        return queries.status(request.query_params.get("all") == "1", project(request))

    def answer(request: Request, _: bytes) -> Row:
        incident_id, word = request.path_params["id"], request.path_params["word"]
        if word in ("approve", "reject"):
            supervisor.answer(incident_id, approved=word == "approve")
        elif word == "acknowledge":
            supervisor.acknowledge(incident_id)
        elif word in tuple(Verdict):
            supervisor.review(incident_id, Verdict(word))
        else:
            raise FleetwardError("the answers are approve, reject, acknowledge, right and wrong")
        return {}

    def add_past(_: Request, body: bytes) -> Row:
        return {"new": importer.add_past([Incident(**row) for row in json.loads(body)])}

    def add_past_states(_: Request, body: bytes) -> Row:
        importer.add_past_states([StateInterval(**row) for row in json.loads(body)])
        return {}

    return [
        route("POST", "/steer", relay.overrides(_overrides(queries, supervisor)), is_urgent=True),
        route("POST", "/incidents", add_past),
        route("POST", "/states", add_past_states),
        route("GET", "/incidents/{id:int}", lambda r, _: queries.incident(r.path_params["id"])),
        route("GET", "/about", lambda *_: about(), is_urgent=True),
        route("GET", "/views/pulse", lambda *_: vars(daemon_status()), is_urgent=True),
        route("GET", "/status", status),
        route("GET", "/incidents", incidents),
        route("GET", "/kpis", lambda request, _: queries.kpis(project(request))),
        route("POST", "/query", lambda _, body: queries.query(body.decode(errors="replace"))),
        route("POST", "/import", lambda _, body: importer.import_documents(body.split(b"\n"))),
        route("POST", "/incidents/{id:int}/{word}", relay.answering(answer)),
    ]


def _overrides(queries: Queries, supervisor: Supervisor) -> Callable[[Request, bytes], Row]:
    lookups = ThreadPoolExecutor(1, "lookup")

    def is_unknown(instance: str) -> bool:
        """False if the store is slow or fails, because a pause must work without the store."""
        if instance in supervisor.open_instances or instance in supervisor.overrides.paused():
            return False
        lookup = lookups.submit(queries.instances, names=[instance])
        try:
            return all(row["instance"] != instance for row in lookup.result(_LOOKUP_S))
        except Exception as error:
            lookup.cancel()
            log.warning("accepting %r unchecked, as the store did not answer: %r", instance, error)
            return False

    def steer(_: Request, body: bytes) -> Row:
        change, overrides = json.loads(body), supervisor.overrides
        instance = change["instance"]
        if instance is not None and is_unknown(instance):
            raise FleetwardError(f"there is no instance {instance!r}; see `fleetward status`")
        if "mode" in change:
            overrides.set_mode(instance, Mode(change["mode"]))
        if "paused" in change:
            overrides.set_paused(instance, change["paused"])
        resumed = bool(instance) and change.get("paused") is False and supervisor.resume(instance)
        is_paused = overrides.is_paused(instance or FLEET)
        return {"is_paused": is_paused, "resumed": resumed, "unsaved": overrides.unsaved()}

    return steer


def route(
    method: str, path: str, work: Callable[[Request, bytes], object], is_urgent: bool = False
) -> Route:
    """A route that runs `work` in a thread. `work` returns Arrow bytes or a JSON value.

    An urgent route has its own threads, as requests that wait for the store can fill the pool.
    """
    pool = ThreadPoolExecutor(_URGENT_THREADS, "urgent") if is_urgent else None

    async def endpoint(request: Request) -> Response:
        try:
            call = partial(work, request, await request.body())
            result = await (
                asyncio.wrap_future(pool.submit(call)) if pool else run_in_threadpool(call)
            )
        except UnknownResultError as error:  # from a child daemon
            return PlainTextResponse(str(error), HTTPStatus.GATEWAY_TIMEOUT)
        except FleetwardError as error:
            return PlainTextResponse(str(error), HTTPStatus.BAD_REQUEST)
        if isinstance(result, bytes):
            return Response(result, media_type=_ARROW)
        return JSONResponse(result)

    return Route(path, endpoint, methods=[method])


def read_body(shape: type[_Body], body: bytes) -> _Body:
    try:
        return shape.model_validate_json(body)
    except ValidationError as error:
        first = error.errors()[0]
        raise FleetwardError(f"not a valid request: {first['msg']} at {first['loc']}") from None
