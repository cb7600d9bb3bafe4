"""Makes up stable timestamps and names for imported runs that lack them."""

from fleetward_core.events import digest

_UNDATED = 946_684_800  # 2000-01-01, which is before any real run
_DAYS, _DAY_S = 3650, 86_400

# Steps that share a timestamp are set this far apart, to keep their order.
NEXT_S = 0.001


def filled(times: list[float | None], identity: object) -> list[float]:
    """Fills in missing times. An undated run gets one step a second, the same at each import."""
    first = next(filter(None, times), None)
    if first is None:
        day = _UNDATED + digest(identity) % _DAYS * _DAY_S
        return [day + position for position in range(len(times))]
    known = [first - (times.index(first) + 1) * 3 * NEXT_S]
    for at in times:
        known.append(max(at or 0, known[-1] + 3 * NEXT_S))
    return known[1:]


def run_name(stem: str, identity: object) -> str:
    """Names a run that has no id by its content, so that renaming its file changes nothing."""
    return f"{stem}-{digest(identity) % 16**6:06x}"
