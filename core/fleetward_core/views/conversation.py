"""One page of what an instance was told, said and did."""

from collections.abc import Sequence
from dataclasses import dataclass

from fleetward_core.views import View

# Besides the kinds of events: the heading of a run, and calls that have no result.
RUN, OPEN_CALL, UNFINISHED_CALL = "run", "open_call", "unfinished_call"
SKIPPED_CALL = "skipped_call"  # declined or cancelled


@dataclass(frozen=True, kw_only=True)
class Step:
    """A message, an answer or a call. Its texts are redacted excerpts."""

    kind: str
    name: str | None = None
    input: str | None = None
    output: str | None = None
    has_failed: bool = False
    error_line: str | None = None
    took_s: float | None = None
    fingerprint: str | None = None  # of a call and its result, which stands in for missing text


@dataclass(frozen=True, kw_only=True)
class Entry:
    """One step, or a cycle of steps that was repeated. Then it holds the last round."""

    steps: Sequence[Step]
    rounds: int = 1
    is_varied: bool = False  # the rounds' calls differ in numbers
    at: float
    until: float
    depth: int = 0  # of sub-agents
    incidents: Sequence[int] = ()  # those in whose stretch it lies


@dataclass(frozen=True, kw_only=True)
class ConversationView(View):
    """It shows the steps from `start` up to `end`, which are counted from 0, out of `total`."""

    NAME = "conversation"

    entries: Sequence[Entry] = ()
    start: int = 0
    end: int = 0
    total: int = 0
    stores_content: bool = True
