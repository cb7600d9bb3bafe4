"""Formats times, durations and counts for people, and makes untrusted text safe to print."""

import re
from collections.abc import Callable
from datetime import datetime, time, timezone, tzinfo

# Control characters, and the ones that reorder the text around them.
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")

_zone: Callable[[], tzinfo | None] = lambda: None  # noqa: E731 (None is this machine's)


def inert(text: str) -> str:
    """Replaces control characters with spaces, so that the text cannot control a terminal."""
    return _CONTROLS.sub(" ", text)


def iso_time(at: float | None) -> str | None:
    if at is None:
        return None
    return (
        datetime.fromtimestamp(at, timezone.utc)
        .isoformat(timespec="milliseconds")
        .replace("+00:00", "Z")
    )


def use_time_zone(zone: Callable[[], tzinfo | None]) -> None:
    """Has `local_time` ask `zone` at each call, for a process whose viewers are elsewhere."""
    global _zone
    _zone = zone


def local_time(iso: str) -> str:
    """Formats a timestamp in the viewer's time zone, with the date unless it is today."""
    zone = _zone()
    moment = datetime.fromisoformat(iso).astimezone(zone)
    today = moment.date() == datetime.now(timezone.utc).astimezone(zone).date()
    return moment.strftime("%H:%M:%S" if today else "%Y-%m-%d %H:%M")


def with_local_times(text: str, near_iso: str) -> str:
    """Converts the UTC times of day in a detector's evidence, but none in what it quotes."""
    day = datetime.fromisoformat(near_iso).astimezone(timezone.utc).date()

    def converted(found: re.Match[str]) -> str:
        if not found[1]:
            return found[0]
        moment = datetime.combine(day, time.fromisoformat(found[1]), timezone.utc)
        return moment.astimezone(_zone()).strftime("%H:%M:%S")

    return re.sub(r"`[^`]*`|\b((?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d) UTC", converted, text, flags=re.A)


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    if seconds < 7200:
        return f"{seconds / 60:.1f}".removesuffix(".0") + " min"
    return f"{seconds / 3600:.1f}".removesuffix(".0") + " h"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
