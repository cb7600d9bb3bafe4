"""Redacts or hashes text that is shown but never stored, by the same rules as stored text."""

from collections.abc import Sequence

import pyarrow as pa

from fleetward_core.settings.intake import StoreSettings
from fleetward_store.writer import rewrites


def as_stored(texts: Sequence[str | None], settings: StoreSettings) -> list[str | None]:
    table = pa.table({"detail": pa.array(texts, pa.large_string())})
    for rewrite in rewrites(settings):
        table = rewrite(table, {"detail": "VARCHAR"})
    return list(table["detail"].to_pylist())
