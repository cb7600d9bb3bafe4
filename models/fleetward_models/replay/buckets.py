"""Downloads archived events from `s3://` paths, so that they can be replayed like local files."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from fleetward_core.errors import FleetwardError
from fleetward_core.settings.s3 import S3_SCHEME, S3Settings


@contextmanager
def fetched(paths: Sequence[Path], access: S3Settings) -> Iterator[list[Path]]:
    """Yields the same paths, with each bucket replaced by a temporary copy of its events."""
    with tempfile.TemporaryDirectory(prefix="fleetward-") as scratch:
        # `Path` has collapsed `s3://` to `s3:/`.
        yield [
            _copy(S3_SCHEME + "/".join(path.parts[1:]), access, Path(scratch, str(number)))
            if path.parts[:1] == ("s3:",) and len(path.parts) > 1
            else path
            for number, path in enumerate(paths)
        ]


def _copy(url: str, access: S3Settings, folder: Path) -> Path:
    from fleetward_store.bucket import Bucket  # with DuckDB, which local files do not need

    bucket = Bucket(url, access)
    names = [name for name in bucket.files() if f"{bucket.url}/{name}".split("/")[-3] == "events"]
    if not names:
        raise FleetwardError(f"{bucket.url} holds no archived events")
    folder.mkdir()
    for number, name in enumerate(names):
        # The object's full name is not used, because it could point outside the folder.
        bucket.download(name, folder / f"{number:06}-{name.name}")
    return folder
