"""Lists the store's migrations: one folder of SQL in `migrations/` for each schema version.

A released version is never edited.
"""

from importlib.resources import files


def _script(version: int) -> str:
    scripts = (files("fleetward_store") / "migrations" / str(version)).iterdir()
    return "".join(file.read_text() for file in sorted(scripts, key=lambda file: file.name))


MIGRATIONS = (_script(1), _script(2))
