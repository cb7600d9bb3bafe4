"""Lists, reads and writes the archive's files on S3-compatible storage.

It goes through pyarrow, which has an S3 client built in. DuckDB's is an extension that it would
download, and which a user's query could then point at any address.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

import pyarrow as pa

from fleetward_core.errors import FleetwardError
from fleetward_core.settings.s3 import S3_SCHEME, S3Settings
from fleetward_store.parquet import file_batches

_NO_METADATA = "AWS_EC2_METADATA_DISABLED"
_CONNECT_S, _REQUEST_S = 5, 20


class Bucket:
    """A bucket, or a prefix in one. File names are relative to it."""

    def __init__(self, url: str, access: S3Settings) -> None:
        self.url = url.rstrip("/")
        self._root = PurePosixPath(url.removeprefix(S3_SCHEME))
        self._access = access

    def files(self, folder: PurePosixPath | str = "") -> list[PurePosixPath]:
        from pyarrow import fs

        below = fs.FileSelector(str(self._root / folder), allow_not_found=True, recursive=True)
        with self._clear_errors("list"):
            found = self._storage.get_file_info(below)
        names = (PurePosixPath(info.path) for info in found if info.is_file)
        return sorted(name.relative_to(self._root) for name in names if name.match("[!.]*.parquet"))

    def rows(self, files: Sequence[PurePosixPath], schema: pa.Schema) -> Any:
        """A dataset, of which DuckDB fetches only the columns and row groups that it needs."""
        from pyarrow import dataset

        with self._clear_errors("read"):
            return dataset.dataset(
                [str(self._root / f) for f in files], schema, filesystem=self._storage
            )

    def batches(self, name: PurePosixPath, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        with (
            self._clear_errors("read"),
            self._storage.open_input_file(str(self._root / name)) as content,
        ):
            yield from file_batches(content, columns)

    def upload(self, file: Path, name: PurePosixPath) -> None:
        """Uploads a file atomically, and checks the size of the stored object."""
        with self._clear_errors("write to"), file.open("rb") as source:
            size = os.fstat(source.fileno()).st_size
            with self._storage.open_output_stream(str(self._root / name)) as sink:
                sink.upload(source)
            # The caller deletes the rows next, so the upload must be complete.
            if self._storage.get_file_info(str(self._root / name)).size != size:
                raise OSError(f"{name} did not arrive whole")

    def download(self, name: PurePosixPath, file: Path) -> None:
        with (
            self._clear_errors("read"),
            self._storage.open_input_file(str(self._root / name)) as got,
        ):
            got.download(str(file))

    @cached_property
    def _storage(self) -> Any:
        from pyarrow import fs

        access = self._access
        if access.access_key is None or access.secret_key is None:
            raise FleetwardError(f"{self.url} needs store.s3.access_key and store.s3.secret_key")
        # Even with keys and a region, the AWS SDK may ask a cloud's metadata address for defaults.
        was_set = _NO_METADATA in os.environ
        os.environ.setdefault(_NO_METADATA, "true")
        try:
            return fs.S3FileSystem(
                access_key=access.access_key,
                secret_key=access.secret_key.get_secret_value(),
                region=access.region,
                endpoint_override=access.endpoint,
                connect_timeout=_CONNECT_S,
                request_timeout=_REQUEST_S,
                background_writes=False,
            )
        finally:
            if not was_set:
                os.environ.pop(_NO_METADATA, None)

    @contextmanager
    def _clear_errors(self, verb: str) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowException) as error:
            reason = " ".join(str(error).split())
            raise FleetwardError(f"cannot {verb} {self.url}: {reason}") from error
