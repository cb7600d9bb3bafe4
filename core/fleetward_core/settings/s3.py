"""Settings for an archive on S3-compatible storage: `[store.s3]`."""

import re
from typing import Annotated, Self

from pydantic import Field, SecretStr, model_validator

from fleetward_core.settings.section import Section

S3_SCHEME = "s3://"

_URL = re.compile(r"s3://[\w.-]+(/(?!\.\.?(/|$))[^/]+)*/?")
_ENDPOINT = re.compile(r"https?://[\w.:\[\]-]+/?")


class S3Settings(Section):
    """An archive on S3-compatible storage."""

    url: str | None = Field(
        default=None,
        description="Where the archive is kept: `s3://bucket` or `s3://bucket/prefix`.",
    )
    endpoint: str | None = Field(
        default=None,
        description="The server's base URL. Without it, Amazon's endpoint for the region is used.",
    )
    region: Annotated[str, Field(pattern=r"^[\w-]+$")] = Field(
        default="us-east-1", description="The bucket's region."
    )
    access_key: str | None = Field(
        default=None, description="An access key that may list, read and write the bucket."
    )
    secret_key: SecretStr | None = Field(
        default=None, repr=False, description="The access key's secret."
    )

    # A model validator, because a field validator's error would show the secret value.
    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.url is not None and not _URL.fullmatch(self.url):
            raise ValueError("url must be of the form s3://bucket or s3://bucket/prefix")
        if self.endpoint is not None and not _ENDPOINT.fullmatch(self.endpoint):
            raise ValueError("endpoint must be of the form https://host or http://host:port")
        if self.url and not (self.access_key and self.secret_key):
            raise ValueError("url needs access_key and secret_key")
        return self
