"""Formats times, durations and counts for people, and makes untrusted text safe to print."""

import re
from datetime import datetime, timezone

# Control characters, and the ones that reorder the text around them.
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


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


def local_time(iso: str) -> str:
    """Formats a timestamp in local time, with the date unless it is today."""
    moment = datetime.fromisoformat(iso).astimezone()
    today = moment.date() == datetime.now(timezone.utc).astimezone().date()
    return moment.strftime("%H:%M:%S" if today else "%Y-%m-%d %H:%M")


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    if seconds < 7200:
        return f"{seconds / 60:.1f}".removesuffix(".0") + " min"
    return f"{seconds / 3600:.1f}".removesuffix(".0") + " h"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
