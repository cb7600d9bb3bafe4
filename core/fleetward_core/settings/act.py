"""Settings for remedies and notifications: `[act]`, `[act.ladders]` and `[notify]`."""

import re
from typing import Annotated

from pydantic import Field, HttpUrl, ValidationInfo, field_validator

from fleetward_core.incident_kinds import LADDERS
from fleetward_core.settings.section import Names, Seconds, Section
from fleetward_core.vocabulary import Action, IncidentKind, Mode

Count = Annotated[int, Field(ge=0)]
Ladder = tuple[Action, ...]

_STEP = re.compile(r"(\w+)(?:\s*\*\s*([1-9]\d?))?")


class LadderSettings(Section):
    """The steps to try for each kind of incident, in order, before it is escalated.

    `"restart*5"` repeats a step five times.
    """

    stuck: Ladder = Field(
        default=(Action.INTERRUPT, Action.RESTART),
        description="For an agent that has gone silent in a turn.",
    )
    loop: Ladder = Field(
        default=(Action.INTERRUPT, Action.INTERRUPT, Action.RESTART),
        description="For an agent that repeats its calls.",
    )
    error_loop: Ladder = Field(
        default=(Action.INTERRUPT, Action.SPAWN_HELPER, Action.RESTART),
        description="For an agent that repeats a failure.",
    )
    degraded: Ladder = Field(
        default=(Action.INTERVENE,),
        description="For an agent that has slowed down. Each step gets 10 min.",
    )
    crashed: Ladder = Field(
        default=5 * (Action.RESTART,),
        description="For an agent that has died. The first step is taken at once, and later "
        "ones back off from 30 s to 10 min. Spends no budget.",
    )
    rate_limited: Ladder = Field(
        default=15 * (Action.INTERVENE,),
        description="For an agent at a rate limit. Acts at the reset time on the screen, or "
        "else after 1 min, backing off to 30 min. Spends no budget.",
    )
    lost_turn: Ladder = Field(
        default=3 * (Action.INTERVENE,),
        description="For a turn that ended on an error that may pass, or on a compaction. The "
        "first step is taken after 30 s, and later ones back off from 1 min.",
    )
    full_context: Ladder = Field(
        default=(Action.COMPACT,),
        description="For an agent whose context is full. Only a client in a pane can be compacted.",
    )
    unfinished: Ladder = Field(
        default=(),
        description="For an agent that stopped, and said that its task is not done. With no step, "
        "a person is told.",
    )
    waiting: Ladder = Field(
        default=(Action.REASSIGN,),
        description="For an agent that waits while there is work for it. Spends no budget, and "
        "starts again after each item that is taken up.",
    )
    deadlock: Ladder = Field(
        default=(Action.COORDINATE,),
        description="For agents whose wait cannot end. Each step gets 2 min.",
    )
    imbalance: Ladder = Field(
        default=(Action.REBALANCE,), description="For an overloaded agent. Each step gets 5 min."
    )
    overspend: Ladder = Field(
        default=(Action.INTERRUPT,),
        description="For an agent over its limit of tokens or cost. The interrupt is Escape "
        "with no message, and the incident is escalated at once.",
    )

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


class ActSettings(Section):
    """The limits on fleetward's actions."""

    budget: Count = Field(
        default=3, description="How many interventions one instance gets before it is escalated."
    )
    refill_s: Seconds = Field(
        default=600, description="The time without an incident that refills an instance's budget."
    )
    cool_down_s: Seconds = Field(
        default=60, description="The least time between two actions on one instance."
    )
    hourly_cap: Count = Field(
        default=60, description="The most actions in any hour, across the fleet."
    )
    tmux_servers: Names = Field(
        default=(),
        description="The further tmux servers to act on, as names for `tmux -L` or glob patterns. "
        "The rest are only watched.",
    )
    helpers: Count = Field(
        default=2,
        description="The most helper agents at work at once, across the fleet. A helper that is "
        "done is closed when its place is needed.",
    )
    defer_s: Seconds = Field(
        default=120,
        description="How long an action waits for a pause to end or for the screen to become safe.",
    )
    until_rounds: Count = Field(
        default=5,
        description="How often an agent is sent on while the check of its `--until` fails, before "
        "it is escalated.",
    )
    until_timeout_s: Seconds = Field(
        default=1800, description="How long the check of `--until` may run before it has failed."
    )
    trust_proven: bool = Field(
        default=False, description="Whether a proven remedy goes ahead without approval."
    )
    keep_awake: bool = Field(
        default=True,
        description="Whether idle sleep is held off while agents work, through `caffeinate` or "
        "`systemd-inhibit`.",
    )
    modes: dict[IncidentKind, Mode] = Field(
        default_factory=dict,
        description='A mode for each kind of incident, such as `{ loop = "auto" }`.',
    )
    ladders: LadderSettings = LadderSettings()


class NotifySettings(Section):
    """Where notifications go."""

    urls: tuple[str, ...] = Field(
        default=(),
        repr=False,
        description="Addresses that apprise knows: desktop, Slack, ntfy, mail and many more. In "
        "an environment variable, spaces separate them.",
    )
    webhook: HttpUrl | None = Field(
        default=None, repr=False, description="A URL that gets each notification as a POST of JSON."
    )
    remind_s: Seconds = Field(
        default=1800,
        description="The time until the first reminder of an escalation. Each later reminder "
        "waits twice as long, until `ack ID`.",
    )

    @field_validator("urls", mode="before")
    @classmethod
    def _split_on_spaces(cls, urls: object) -> object:
        """An environment variable is one string. Commas cannot separate URLs, which hold them."""
        return urls.split() if isinstance(urls, str) else urls
