"""Text that is shown without having been stored, under the same rules as if it had been."""

from collections.abc import Sequence

import pyarrow as pa

from fleetward_core.settings.intake import Store
from fleetward_store.writer import rewrites


def as_stored(texts: Sequence[str | None], settings: Store) -> list[str | None]:
    table = pa.table({"detail": pa.array(texts, pa.large_string())})
    for rewrite in rewrites(settings):
        table = rewrite(table, {"detail": "VARCHAR"})
    return list(table["detail"].to_pylist())
