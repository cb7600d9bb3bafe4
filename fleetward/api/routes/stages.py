"""Serves the health of supervised stages, from the history that their pipelines write."""

from starlette.routing import Route

from fleetward.api.routes.control import route
from fleetward_core.client import Row
from fleetward_core.home import Home
from fleetward_core.settings.intake import StoreSettings
from fleetward_sdk.stages.rows import health_rows
from fleetward_store.texts import as_stored


def stages_route(home: Home, settings: StoreSettings) -> Route:
    def health() -> list[Row]:
        rows = health_rows(home)
        # The store may keep only hashes.
        errors = as_stored([row["last_error"] for row in rows], settings)
        return [row | {"last_error": error} for row, error in zip(rows, errors, strict=True)]

    return route("GET", "/stages", lambda *_: health())
