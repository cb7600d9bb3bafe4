"""Settings for the Madrox integration: `[madrox]`."""

from pathlib import Path
from typing import Self

from pydantic import Field, HttpUrl, field_validator, model_validator

from fleetward_core.settings.section import Section


class MadroxSettings(Section):
    """Where to find a Madrox orchestrator."""

    url: HttpUrl | None = Field(
        default=None,
        description="Madrox's HTTP API. It has no authentication, so whatever answers there is "
        "believed.",
    )
    log_dir: Path | None = Field(
        default=None,
        description="Madrox's log folder. If only `url` is set, `$MADROX_LOG_DIR` is used. If "
        "only this is set, the servers of Madrox's plugin are found by the ports noted there.",
    )

    @field_validator("log_dir")
    @classmethod
    def _expand_user(cls, folder: Path | None) -> Path | None:
        return folder and folder.expanduser()

    @model_validator(mode="after")
    def _url_is_plain(self) -> Self:
        url = self.url
        if url and (url.username or url.password or url.query):
            raise ValueError("url must be such as http://127.0.0.1:8001, with no password or query")
        return self
