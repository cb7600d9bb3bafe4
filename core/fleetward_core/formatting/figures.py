"""Table cells that read as text and sort as numbers, since "9 s" is less than "2 min"."""

from datetime import datetime

from fleetward_core.text import duration, iso_time, local_time


class Figure(str):
    """A cell's text, with the value that the dashboard sorts and downloads. None if missing."""

    value: float | datetime | None


def figure(text: str, value: float | datetime | None) -> Figure:
    cell = Figure(text)
    cell.value = value
    return cell


def number(value: float | None, pattern: str = "{:,}") -> Figure:
    return figure("-" if value is None else pattern.format(value), value)


def seconds(value: float | None) -> Figure:
    return figure("-" if value is None else duration(value), value)


def moment(at: str | float | None) -> Figure:
    """`at` is an ISO time or Unix seconds."""
    iso = at if isinstance(at, str) else iso_time(at)
    return figure(local_time(iso), datetime.fromisoformat(iso)) if iso else figure("-", None)
