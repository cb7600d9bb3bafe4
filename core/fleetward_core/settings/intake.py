"""Settings for receiving and storing telemetry: `[receive]` and `[store]`."""

import re
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import unquote

from pydantic import Field, field_validator, model_validator

from fleetward_core.client import LOOPBACK
from fleetward_core.settings.s3 import S3Settings
from fleetward_core.settings.section import Section
from fleetward_core.urls import is_base_url

_HEADER = re.compile(r" *([\w.-]+) *= *([ -~]+?) *", re.ASCII)


class ReceiveSettings(Section):
    """Where OTLP is received, and where it is forwarded."""

    host: str = Field(
        default=LOOPBACK,
        description="An IP address to receive OTLP on, besides loopback; `0.0.0.0` or `::` for "
        "all.",
    )
    tls_cert: Path | None = Field(
        default=None, description="A PEM certificate, with its chain, for `host`."
    )
    tls_key: Path | None = Field(
        default=None, description="The certificate's key, with no passphrase."
    )
    max_instances: Annotated[int, Field(ge=1)] = Field(
        default=1000, description="How many instances may be open at once."
    )
    forward_to: str | None = Field(
        default=None,
        description="The base URL of an OTLP/HTTP endpoint to forward telemetry to, such as "
        "`http://localhost:6006`.",
    )
    forward_headers: Annotated[str | None, Field(repr=False)] = Field(
        default=None, description="Headers to send to `forward_to`, as `name=value,name=value`."
    )
    forward_redacted: bool = Field(
        default=False, description="Whether secrets are removed from what is forwarded."
    )

    @property
    def is_remote(self) -> bool:
        return self.host != LOOPBACK

    @property
    def is_everywhere(self) -> bool:
        return ip_address(self.host).is_unspecified

    def address(self, port: int) -> str:
        return f"[{self.host}]:{port}" if ":" in self.host else f"{self.host}:{port}"

    def headers(self) -> dict[str, str]:
        """Parses `forward_headers`, which has the format of OTEL_EXPORTER_OTLP_HEADERS."""
        headers = {}
        for pair in filter(None, (self.forward_headers or "").split(",")):
            if not (header := _HEADER.fullmatch(unquote(pair))):
                raise ValueError("forward_headers must be of the form name=value,name=value")
            headers[header[1]] = header[2]
        return headers

    @field_validator("host")
    @classmethod
    def _is_an_address(cls, host: str) -> str:
        try:
            return LOOPBACK if host == "localhost" else str(ip_address(host))
        except ValueError:
            raise ValueError("should be an IP address of this machine, or 0.0.0.0") from None

    @field_validator("tls_cert", "tls_key")
    @classmethod
    def _expand_user(cls, file: Path | None) -> Path | None:
        return file and file.expanduser()

    # A model validator, because a field validator's error would show the secret value.
    @model_validator(mode="after")
    def _forwarding_is_consistent(self) -> Self:
        if self.headers() and self.forward_to is None:
            raise ValueError("forward_headers needs forward_to")
        if self.forward_to is not None and not is_base_url(self.forward_to):
            raise ValueError(
                "forward_to must be an OTLP/HTTP base URL such as http://localhost:6006, "
                "with no /v1/traces, query or password"
            )
        return self

    @model_validator(mode="after")
    def _tls_is_consistent(self) -> Self:
        if (self.tls_cert is None) != (self.tls_key is None):
            raise ValueError("tls_cert and tls_key must be given together")
        if self.tls_cert and not self.is_remote:
            raise ValueError(f"tls_cert needs a host other than {LOOPBACK}, which is always plain")
        return self


class StoreSettings(Section):
    """What the store keeps, and for how long."""

    content: Literal["redacted", "hashes"] = Field(
        default="redacted",
        description="`redacted` keeps content without its secrets; `hashes` keeps only hashes "
        "of it.",
    )
    archive_after_days: Annotated[int, Field(ge=0, le=36_500)] = Field(
        default=7,
        description="How many whole UTC days of raw records stay in the database, besides today.",
    )
    max_gb: Annotated[float, Field(gt=0, le=1e6)] = Field(
        default=20, description="The size limit of the database and the archive together."
    )
    s3: S3Settings = S3Settings()
