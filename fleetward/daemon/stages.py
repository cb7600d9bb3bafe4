"""Serves the health of supervised stages, from the history that their pipelines write."""

import pyarrow as pa
from starlette.routing import Route

from fleetward.daemon.api import route
from fleetward.stages.rows import health_rows
from fleetward_core.client import Row
from fleetward_core.home import Home
from fleetward_core.settings.intake import Store
from fleetward_store.writer import rewrites


def stages_route(home: Home, settings: Store) -> Route:
    def health() -> list[Row]:
        """An error can quote a secret, so it is shown as an event's detail would be stored."""
        rows = health_rows(home)
        errors = pa.table(
            {"detail": pa.array([row["last_error"] for row in rows], pa.large_string())}
        )
        for rewrite in rewrites(settings):
            errors = rewrite(errors, {"detail": "VARCHAR"})
        shown = errors["detail"].to_pylist()
        return [row | {"last_error": error} for row, error in zip(rows, shown, strict=True)]

    return route("GET", "/stages", lambda *_: health())
