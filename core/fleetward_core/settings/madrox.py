"""Where a Madrox orchestrator is. docs/madrox.md says what each setting does."""

from pathlib import Path
from typing import Self

from pydantic import HttpUrl, field_validator, model_validator

from fleetward_core.settings.section import Section


class Madrox(Section):
    url: HttpUrl | None = None
    log_dir: Path | None = None

    @field_validator("log_dir")
    @classmethod
    def _from_home(cls, folder: Path | None) -> Path | None:
        return folder and folder.expanduser()

    @model_validator(mode="after")
    def _url_is_plain(self) -> Self:
        url = self.url
        if url and (url.username or url.password or url.query):
            raise ValueError("url must be such as http://127.0.0.1:8001, with no password or query")
        return self
