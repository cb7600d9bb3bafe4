"""Lists the views by name, and serves each as JSON at `/views/NAME`."""

from collections.abc import Callable, Mapping
from http import HTTPStatus

import orjson
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from fleetward.api.views import (
    comparison,
    conversation,
    costs,
    coverage,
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
from fleetward.api.views.context import Scope, ViewContext
from fleetward_core.errors import FleetwardError
from fleetward_core.views import View
from fleetward_core.views.conversation import ConversationView
from fleetward_core.views.costs import CostsView, HistoryView
from fleetward_core.views.coverage import CoverageView
from fleetward_core.views.fleet import FleetView
from fleetward_core.views.incident import IncidentView
from fleetward_core.views.instance import InstanceView, ScreenView
from fleetward_core.views.kpis import KpisView
from fleetward_core.views.models import ComparisonView, ModelsView
from fleetward_core.views.network import NetworkView
from fleetward_core.views.report import ReportView
from fleetward_core.views.signals import SignalsView
from fleetward_core.views.status import DaemonStatus, FleetStatus

_BUILDERS: dict[str, Callable[[ViewContext, Scope], View]] = {
    DaemonStatus.NAME: status_bar.daemon_status,
    FleetStatus.NAME: status_bar.fleet_status,
    FleetView.NAME: fleet.fleet,
    CostsView.NAME: costs.costs,
    HistoryView.NAME: costs.history,
    KpisView.NAME: kpis.kpis,
    IncidentView.NAME: incident.incident,
    InstanceView.NAME: instance.instance,
    ConversationView.NAME: conversation.conversation,
    ScreenView.NAME: instance.screen,
    NetworkView.NAME: network.network,
    ModelsView.NAME: models.models,
    ComparisonView.NAME: comparison.comparison,
    ReportView.NAME: report.report,
    SignalsView.NAME: signals.signals,
    CoverageView.NAME: coverage.coverage,
}


def make_view(context: ViewContext, name: str, choices: Mapping[str, str]) -> View:
    if name not in _BUILDERS:
        raise FleetwardError(f"there is no view {name!r}; restart the daemon if it is older")
    return _BUILDERS[name](context, Scope.of(choices, context.queries.clock()))


def views_route(make: Callable[[str, Mapping[str, str]], View]) -> Route:
    def endpoint(request: Request) -> Response:  # not async, so it runs in a thread
        try:
            view = make(request.path_params["name"], request.query_params)
        except FleetwardError as error:
            return PlainTextResponse(str(error), HTTPStatus.BAD_REQUEST)
        options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS
        return Response(orjson.dumps(view, option=options), media_type="application/json")

    return Route("/views/{name}", endpoint)
