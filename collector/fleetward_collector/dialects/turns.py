"""The fields of the event that ends a turn, the same for every source."""

from typing import Any

from fleetward_collector.dialects.base import WITHHELD, http_status, status_in, text
from fleetward_collector.fingerprints import fingerprints
from fleetward_core.events import EventKind, Phase

_END = {"kind": EventKind.TURN_ENDED, "phase": Phase.PROMPT}


def ended(answer: Any = None) -> dict[str, Any]:
    """The answer is fingerprinted like a result, so that a repeated one shows."""
    is_known = isinstance(answer, str) and answer.strip() and answer not in WITHHELD
    return {**_END, **fingerprints(None, None, answer.strip())} if is_known else dict(_END)


def failed(error: Any, status: Any = None) -> dict[str, Any]:
    status_code = http_status(status) or status_in(error)
    return {**_END, "ok": False, "detail": text(error), "status_code": status_code}
