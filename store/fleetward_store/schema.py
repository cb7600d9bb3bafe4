"""The store's schema: a folder of SQL for each version. A released one is never edited."""

from importlib.resources import files


def _script(version: int) -> str:
    scripts = (files("fleetward_store") / "migrations" / str(version)).iterdir()
    return "".join(file.read_text() for file in sorted(scripts, key=lambda file: file.name))


MIGRATIONS = (_script(1),)
