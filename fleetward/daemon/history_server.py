"""Serves the views straight from the store's file, for a dashboard with no running daemon."""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.routing import Mount

from fleetward.api.auth import LocalOnly, TokenOnly
from fleetward.api.queries import Queries
from fleetward.api.routes.control import route
from fleetward.api.routes.stages import stages_route
from fleetward.api.routes.views import make_view, views_route
from fleetward.api.views.context import ViewContext
from fleetward.daemon.background import serve_http
from fleetward.daemon.ports import listen
from fleetward_core.client import Row
from fleetward_core.errors import FleetwardError
from fleetward_core.home import Home
from fleetward_core.settings import Settings
from fleetward_core.views import View, parse
from fleetward_core.views.status import DaemonStatus
from fleetward_core.vocabulary import Verdict
from fleetward_models.forests.registry import ActiveModel, ModelRegistry
from fleetward_store.database import Database
from fleetward_store.instance_summary import InstanceSummary
from fleetward_store.journal import Journal


class _HistoryViews:
    """Opens the store only for each request, so that `up` and `import` can run meanwhile."""

    def __init__(self, home: Home, settings: Settings) -> None:
        self._home = home
        self._settings = settings
        self._model = ActiveModel(ModelRegistry.of(home))
        self._instance_summary = InstanceSummary()
        self._changed_at: float | None = None
        self._lock = threading.Lock()

    def view(self, name: str, choices: Mapping[str, str]) -> View:
        if name == DaemonStatus.NAME:
            with suppress(FleetwardError):  # the page reports a busy or damaged store
                self._refresh_summary()
            about = {"is_live": False, "changed_at": self._changed_at, "port": self._settings.port}
            about["models_changed_at"] = ModelRegistry.of(self._home).changed_at()
            outline = self._instance_summary.outline()
            return parse(DaemonStatus, about | outline)
        with self._opened(read_only=True) as database:
            queries = Queries(database, self._settings, time.time, self._instance_summary)
            return make_view(ViewContext(self._home, queries, self._model), name, choices)

    def review(self, request: Request, _: bytes) -> Row:
        if request.path_params["word"] not in tuple(Verdict):
            raise FleetwardError("the daemon is not running; start `fleetward up`")
        with self._opened(read_only=False) as database:
            incident = Journal(database).incident(request.path_params["id"])
            incident.verdict = Verdict(request.path_params["word"])
            Journal(database).save([incident])
        return {}

    def _refresh_summary(self) -> None:
        file = self._home.database
        changed_at = file.stat().st_mtime if file.exists() else None
        if changed_at != self._changed_at:
            with self._opened(read_only=True) as database:
                instance_summary = InstanceSummary()  # a new one, as the file may be replaced
                instance_summary.catch_up(database)
                self._instance_summary, self._changed_at = instance_summary, changed_at

    @contextmanager
    def _opened(self, read_only: bool) -> Iterator[Database]:
        file = self._home.database
        with self._lock, Database(file if file.exists() else None, read_only) as database:
            yield database


@contextmanager
def serve_history(home: Home, settings: Settings) -> Iterator[int]:
    """Runs the server on a free loopback port, and yields that port."""
    viewer = _HistoryViews(home, settings)
    routes = [
        views_route(viewer.view),
        route("POST", "/incidents/{id:int}/{word}", viewer.review),
        stages_route(home, settings.store),
    ]
    app = Starlette(
        routes=[Mount("/api/v1", routes=routes, middleware=[Middleware(TokenOnly, home.token())])],
        middleware=[Middleware(LocalOnly)],
    )
    with listen(0, "--dashboard-port") as listener, serve_http(app, listener):
        yield listener.getsockname()[1]
