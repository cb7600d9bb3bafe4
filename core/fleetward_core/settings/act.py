"""The limits on acting. docs/acting.md says what each one does."""

from typing import Annotated

from pydantic import Field

from fleetward_core.settings.section import Seconds, Section


class Act(Section):
    budget: Annotated[int, Field(ge=0)] = 3
    refill_s: Seconds = 600
    cool_down_s: Seconds = 60
    hourly_cap: Annotated[int, Field(ge=0)] = 60
    defer_s: Seconds = 120
