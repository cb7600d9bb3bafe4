"""The API's route to the views."""

from collections.abc import Callable, Mapping
from http import HTTPStatus

import orjson
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from fleetward.api.views import (
    fleet,
    incident,
    instance,
    kpis,
    models,
    network,
    report,
    signals,
    status_bar,
)
from fleetward.api.views.source import Scope, ViewContext
from fleetward_core.client import Row
from fleetward_core.errors import FleetwardError

_VIEWS: dict[str, Callable[[ViewContext, Scope], Row]] = {
    view.__name__: view
    for view in (
        status_bar.pulse,
        status_bar.headline,
        fleet.fleet,
        kpis.kpis,
        incident.incident,
        instance.instance,
        instance.screen,
        network.network,
        models.models,
        report.report,
        signals.signals,
    )
}


def make_view(source: ViewContext, name: str, choices: Mapping[str, str]) -> Row:
    if name not in _VIEWS:
        raise FleetwardError(f"there is no view {name!r}; restart the daemon if it is older")
    return _VIEWS[name](source, Scope.of(choices, source.queries.clock()))


def views_route(make: Callable[[str, Mapping[str, str]], Row]) -> Route:
    def endpoint(request: Request) -> Response:  # not async, so it runs in a thread
        try:
            view = make(request.path_params["name"], request.query_params)
        except FleetwardError as error:
            return PlainTextResponse(str(error), HTTPStatus.BAD_REQUEST)
        options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS
        return Response(orjson.dumps(view, option=options), media_type="application/json")

    return Route("/views/{name}", endpoint)
