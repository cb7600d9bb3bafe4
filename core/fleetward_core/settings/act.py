"""What is done about incidents, and who is told. docs/acting.md says what each setting does."""

import re
from typing import Annotated

from pydantic import Field, HttpUrl, ValidationInfo, field_validator

from fleetward_core.incident_kinds import LADDERS
from fleetward_core.settings.section import Seconds, Section
from fleetward_core.vocabulary import Action, IncidentKind, Mode

Count = Annotated[int, Field(ge=0)]
Ladder = tuple[Action, ...]

_STEP = re.compile(r"(\w+)(?:\s*\*\s*([1-9]\d?))?")


class Ladders(Section):
    """After its last step, each ladder escalates."""

    stuck: Ladder = (Action.INTERRUPT, Action.RESTART)
    loop: Ladder = (Action.INTERRUPT, Action.INTERRUPT, Action.RESTART)
    error_loop: Ladder = (Action.INTERRUPT, Action.SPAWN_HELPER, Action.RESTART)
    degraded: Ladder = (Action.INTERVENE,)
    crashed: Ladder = 5 * (Action.RESTART,)
    rate_limited: Ladder = 15 * (Action.INTERVENE,)
    lost_turn: Ladder = 3 * (Action.INTERVENE,)
    waiting: Ladder = (Action.REASSIGN,)
    deadlock: Ladder = (Action.COORDINATE,)
    imbalance: Ladder = (Action.REBALANCE,)
    overspend: Ladder = (Action.INTERRUPT,)

    @field_validator("*", mode="before")
    @classmethod
    def _read_steps(cls, given: object, info: ValidationInfo) -> list[str]:
        if not isinstance(given, str | list | tuple):
            raise ValueError("should be a list of steps")
        words = [
            str(word).strip() for word in (given.split(",") if isinstance(given, str) else given)
        ]
        possible, steps = LADDERS[info.field_name or ""].allowed_steps, []
        for word in words[:-1] if words[-1:] == [Action.ESCALATE] else words:
            step = _STEP.fullmatch(word)
            if step is None or step[1] not in possible:
                raise ValueError(
                    f"its steps can be {', '.join(possible)}, and last of all escalate"
                )
            steps += [step[1]] * int(step[2] or 1)
        return steps


class Act(Section):
    budget: Count = 3
    refill_s: Seconds = 600
    cool_down_s: Seconds = 60
    hourly_cap: Count = 60
    helpers: Count = 2
    defer_s: Seconds = 120
    trust_proven: bool = False
    keep_awake: bool = True
    modes: dict[IncidentKind, Mode] = Field(default_factory=dict)
    ladders: Ladders = Ladders()


class Notify(Section):
    urls: tuple[str, ...] = Field(default=(), repr=False)
    webhook: HttpUrl | None = Field(default=None, repr=False)
    remind_s: Seconds = 1800

    @field_validator("urls", mode="before")
    @classmethod
    def _from_words(cls, urls: object) -> object:
        """A variable cannot hold a list, and a URL can hold commas."""
        return urls.split() if isinstance(urls, str) else urls
