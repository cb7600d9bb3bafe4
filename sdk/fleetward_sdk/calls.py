"""The objects on which an agent records the result of a tool call or a model call."""

from dataclasses import dataclass


@dataclass(slots=True)
class ToolCall:
    """A tool call in progress. Loop detection needs both its arguments and its result."""

    result: object = None
    failed: bool = False  # set this for a returned failure; an exception is recorded anyway


@dataclass(slots=True)
class ModelCall:
    input_tokens: int | None = None  # including cached tokens
    output_tokens: int | None = None
    cost_usd: float | None = None  # if left out, it is estimated from the tokens
