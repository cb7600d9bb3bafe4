"""Reads the store's data: through the daemon, or straight from the file if none runs."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from fleetward_core.client import DaemonClient
from fleetward_core.home import Home
from fleetward_core.views import View, fetch

if TYPE_CHECKING:
    from fleetward.api.queries import Queries

_TIMEOUT_S = 10

_View = TypeVar("_View", bound=View)


@contextmanager
def open_queries(config: Path | None) -> "Iterator[DaemonClient | Queries]":
    home = Home.locate()
    if client := DaemonClient.find(home):
        client.within(_TIMEOUT_S).about()  # detects a hung daemon; queries wait much longer
        yield client
        return
    from fleetward.api.queries import Queries
    from fleetward.config import load_settings
    from fleetward_store.database import Database

    settings = load_settings(home, config)
    file = home.database if home.database.exists() else None
    with Database(file, read_only=True, s3=settings.store.s3) as database:
        yield Queries(database, settings, time.time)


def read_view(view: type[_View], config: Path | None, **choices: object) -> _View:
    with open_queries(config) as queries:
        if isinstance(queries, DaemonClient):
            return fetch(queries, view, **choices)
        from fleetward.api.routes.views import make_view
        from fleetward.api.views.context import ViewContext
        from fleetward_models.forests.registry import ActiveModel, ModelRegistry

        home = Home.locate()
        context = ViewContext(home, queries, lambda: ActiveModel(ModelRegistry.of(home))())
        given = {key: str(value) for key, value in choices.items() if value is not None}
        built = make_view(context, view.NAME, given)
        assert isinstance(built, view)
        return built
