"""What every group of settings is, and the kinds of value that they share."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

Seconds = Annotated[float, Field(gt=0, le=7 * 86_400)]
Repeats = Annotated[int, Field(ge=2, le=150)]
Port = Annotated[int, Field(ge=0, le=65_535)]  # 0 takes any free port


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)
