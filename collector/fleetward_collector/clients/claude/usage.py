"""Reads the token counts of an answer in Claude Code's transcript."""

from dataclasses import replace

from fleetward_collector.dialects.base import count
from fleetward_collector.steps import Step
from fleetward_collector.transcripts.reader import Row, objects, part


def tokens_of(usage: Row) -> Row:
    """The fields of a step. The API's `input_tokens` leaves out cache reads and writes."""
    cached, written = usage.get("cache_read_input_tokens"), usage.get("cache_creation_input_tokens")
    return {
        "input_tokens": count(usage.get("input_tokens"), cached, written),
        "cached_tokens": cached,
        "cache_write_tokens": written,
        "cache_write_1h_tokens": part(usage, "cache_creation").get("ephemeral_1h_input_tokens"),
        "output_tokens": usage.get("output_tokens"),
    }


def advisor_calls(answer: Step, usage: Row) -> list[Step]:
    """An advisor is another model, consulted within one request. The totals leave it out."""
    return [
        replace(
            answer,
            key=f"{answer.key} advisor {number}",
            is_side_call=True,
            model=iteration.get("model"),
            cost_usd=None,
            **tokens_of(iteration),
        )
        for number, iteration in enumerate(objects(usage.get("iterations")))
        if iteration.get("type") == "advisor_message"
    ]
