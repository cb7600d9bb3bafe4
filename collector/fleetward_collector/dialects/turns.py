"""The fields of the event that ends a turn, the same for every source."""

from typing import Any

from fleetward_collector.dialects.base import WITHHELD, http_status, status_in, text
from fleetward_collector.fingerprints import fingerprints
from fleetward_core.content.sketches import call_sketch
from fleetward_core.events import EventKind, Phase
from fleetward_core.provider_errors import status_of_error

_END = {"kind": EventKind.TURN_ENDED, "phase": Phase.PROMPT}


def ended(answer: Any = None) -> dict[str, Any]:
    """The answer is fingerprinted like a result, so that a repeated one shows."""
    is_known = isinstance(answer, str) and answer.strip() and answer not in WITHHELD
    if not is_known:
        return dict(_END)
    # An answer that is given again in other words keeps most of them, as a call does.
    own = {"call_sketch": call_sketch(answer), "output_text": answer}
    return {**_END, **fingerprints(None, None, answer.strip()), **own}


def failed(error: Any, status: Any = None) -> dict[str, Any]:
    status_code = status_of_error(error, http_status(status) or status_in(error))
    return {**_END, "ok": False, "detail": text(error), "status_code": status_code}
