"""Settings for an archive on S3-compatible storage. See docs/hosts.md."""

import re
from typing import Annotated, Self

from pydantic import Field, SecretStr, model_validator

from fleetward_core.settings.section import Section

S3_SCHEME = "s3://"

_URL = re.compile(r"s3://[\w.-]+(/(?!\.\.?(/|$))[^/]+)*/?")
_ENDPOINT = re.compile(r"https?://[\w.:\[\]-]+/?")


class S3(Section):
    url: str | None = None
    endpoint: str | None = None  # None is Amazon's, for the region
    region: Annotated[str, Field(pattern=r"^[\w-]+$")] = "us-east-1"
    access_key: str | None = None
    secret_key: SecretStr | None = Field(default=None, repr=False)

    # Checked here because a single field's error would show its value.
    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.url is not None and not _URL.fullmatch(self.url):
            raise ValueError("url must be of the form s3://bucket or s3://bucket/prefix")
        if self.endpoint is not None and not _ENDPOINT.fullmatch(self.endpoint):
            raise ValueError("endpoint must be of the form https://host or http://host:port")
        if self.url and not (self.access_key and self.secret_key):
            raise ValueError("url needs access_key and secret_key")
        return self
