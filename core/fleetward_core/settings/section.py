"""The base class of every settings section, and the value types that sections share."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


def _split_on_commas(names: object) -> object:
    return [name.strip() for name in names.split(",")] if isinstance(names, str) else names


# An environment variable is one string, so a list may be given with commas between its items.
CommaSeparated = BeforeValidator(_split_on_commas)
Names = Annotated[tuple[str, ...], CommaSeparated]
Seconds = Annotated[float, Field(gt=0, le=7 * 86_400)]
Repeats = Annotated[int, Field(ge=2, le=150)]
Port = Annotated[int, Field(ge=0, le=65_535)]  # 0 takes any free port


class Section(BaseModel):
    """One table of a TOML file. It is immutable, and refuses unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True)
