"""What an agent fills in while a call is under way."""

from dataclasses import dataclass


@dataclass(slots=True)
class ToolCall:
    """Loops are seen only in calls that have both arguments and a result."""

    result: object = None
    failed: bool = False  # for a failure that is returned; one that is raised is noted anyway


@dataclass(slots=True)
class ModelCall:
    input_tokens: int | None = None  # with those that were read from a cache
    output_tokens: int | None = None
    cost_usd: float | None = None  # if left out, it is estimated from the tokens
