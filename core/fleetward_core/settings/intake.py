"""Settings for receiving and keeping telemetry. See docs/receiver.md and docs/store.md."""

import re
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import unquote, urlsplit

from pydantic import Field, field_validator, model_validator

from fleetward_core.client import LOOPBACK
from fleetward_core.settings.s3 import S3
from fleetward_core.settings.section import Section

_HEADER = re.compile(r" *([\w.-]+) *= *([ -~]+?) *", re.ASCII)


class Receive(Section):
    host: str = LOOPBACK
    tls_cert: Path | None = None
    tls_key: Path | None = None
    max_instances: Annotated[int, Field(ge=1)] = 1000
    forward_to: str | None = None
    forward_headers: Annotated[str | None, Field(repr=False)] = None
    forward_redacted: bool = False

    @property
    def is_remote(self) -> bool:
        return self.host != LOOPBACK

    @property
    def is_everywhere(self) -> bool:
        return ip_address(self.host).is_unspecified

    def address(self, port: int) -> str:
        return f"[{self.host}]:{port}" if ":" in self.host else f"{self.host}:{port}"

    def headers(self) -> dict[str, str]:
        """Written as for OTEL_EXPORTER_OTLP_HEADERS, so that a vendor's line can be pasted."""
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
    def _from_home(cls, file: Path | None) -> Path | None:
        return file and file.expanduser()

    # These two are checked here because a single field's error would show its value.
    @model_validator(mode="after")
    def _forwarding_is_whole(self) -> Self:
        if self.headers() and self.forward_to is None:
            raise ValueError("forward_headers needs forward_to")
        if self.forward_to is not None and not is_base_url(self.forward_to):
            raise ValueError(
                "forward_to must be an OTLP/HTTP base URL such as http://localhost:6006, "
                "with no /v1/traces, query or password"
            )
        return self

    @model_validator(mode="after")
    def _tls_is_whole(self) -> Self:
        if (self.tls_cert is None) != (self.tls_key is None):
            raise ValueError("tls_cert and tls_key must be given together")
        if self.tls_cert and not self.is_remote:
            raise ValueError(f"tls_cert needs a host other than {LOOPBACK}, which is always plain")
        return self


def is_base_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        reachable = url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False
    extras = re.search(r"[^!-~]|[@?#]|/v1/(traces|logs|metrics)/?$", text)
    return reachable and not extras


class Store(Section):
    content: Literal["redacted", "hashes"] = "redacted"
    archive_after_days: Annotated[int, Field(ge=0, le=36_500)] = 7
    max_gb: Annotated[float, Field(gt=0, le=1e6)] = 20
    s3: S3 = S3()
