"""Reads and writes the labels CSV, whose only required columns are `instance` and `label`."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from fleetward_core.client import Row
from fleetward_core.errors import FleetwardError
from fleetward_core.files import read_text
from fleetward_core.incident_kinds import NO_PROGRESS
from fleetward_core.text import iso_time
from fleetward_core.vocabulary import Verdict

HEALTHY = "healthy"
NATURAL = "natural"

_COLUMNS = ("instance", "label", "group", "start", "end")
_BAD = ("stuck", "loop", "error_loop", "degraded", "no_progress", "stall", "bad")
_NO_LABEL = ("", "unlabelled", "unlabeled")
_FORMULA_STARTS = ("=", "+", "-", "@", "'")


@dataclass(frozen=True)
class Label:
    """Says whether a run, or a stretch of time in it, was healthy or bad."""

    instance: str
    label: str | None
    group: str
    start: float | None = None  # with neither, the label is for the whole run
    end: float | None = None
    source: str = ""  # the harness or data set that the run is from
    cause: str = NATURAL  # of a bad run's fault
    has_real_times: bool = True

    @property
    def is_bad(self) -> bool:
        return self.label in _BAD

    def covers(self, at: float) -> bool:
        return (self.start is None or self.start <= at) and (self.end is None or at <= self.end)


def read_labels(*files: Path) -> list[Label]:
    """Of several files, each is the source of its rows that name none."""
    labels: dict[tuple[object, ...], Label] = {}
    sources: dict[str, str] = {}
    for file in files:
        for line, cells in _rows(file):
            place = f"{file}:{line}"
            if (label := _label(cells, place)) is None:
                continue
            if len(files) > 1 and not label.source:
                label = replace(label, source=str(file))
            name = label.instance
            if sources.setdefault(name, label.source) != label.source:
                raise FleetwardError(f"{place}: {name} is already in the source {sources[name]!r}")
            if labels.setdefault((name, label.start, label.end), label) != label:
                raise FleetwardError(
                    f"{place}: {name} has another label, group, cause or times further up"
                )
    return list(labels.values())


def instances_by_source(labels: Sequence[Label]) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for label in labels:
        found.setdefault(label.source, set()).add(label.instance)
    return dict(sorted(found.items()))


def _label(cells: dict[str, str], place: str) -> Label | None:
    word, name = "_".join(cells["label"].lower().replace("-", " ").split()), cells["instance"]
    if word not in (HEALTHY, *_BAD, *_NO_LABEL):
        known = ", ".join((HEALTHY, *_BAD, "unlabelled"))
        raise FleetwardError(f"{place}: {cells['label']!r} is not a label; use {known}")
    if not name:
        if word in _NO_LABEL:
            return None
        raise FleetwardError(f"{place}: the instance is missing")
    start, end = (_time(cells.get(key), place) for key in ("start", "end"))
    if start is not None and end is not None and start > end:
        raise FleetwardError(f"{place}: the end is before the start")
    return Label(
        name,
        None if word in _NO_LABEL else word,
        cells.get("group") or name,
        start,
        end,
        source=cells.get("source", ""),
        cause=cells.get("cause", "").lower() or NATURAL,
        has_real_times=cells.get("times", "").lower() in ("", "real"),
    )


def _rows(file: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Yields each row with its line number. Accepts any common separator, and title lines."""
    text = read_text(file)
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        header: list[str] | None = None
        try:
            for row in reader:
                cells = [cell.strip() for cell in row]
                names = [cell.lower().lstrip("\ufeff") for cell in cells]
                if {"instance", "label"} <= set(names):
                    header = names
                elif header and any(cells) and not cells[0].startswith("#"):
                    cells += [""] * (len(header) - len(cells))
                    yield reader.line_num, dict(zip(header, map(_unescaped, cells), strict=False))
        except csv.Error as error:
            raise FleetwardError(f"{file}:{reader.line_num}: {error}") from error
        if header:
            return
    raise FleetwardError(f"{file} has no header with the columns instance and label")


def _time(cell: str | None, place: str) -> float | None:
    if not cell:
        return None
    try:
        moment = datetime.fromisoformat(cell)
    except ValueError:
        raise FleetwardError(
            f"{place}: {cell!r} is not a time in ISO 8601, such as 2026-03-01T14:02:00Z"
        ) from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def labels_of_reviews(incidents: Iterable[Row]) -> list[Label]:
    """Turns reviewed incidents into labels, each of which covers only its incident's time."""
    return [
        Label(
            row["instance"],
            row["kind"] if row["verdict"] == Verdict.RIGHT else HEALTHY,
            row["instance"],
            _time(row["onset_at"], ""),
            _time(row["closed_at"], ""),
        )
        for row in incidents
        if row["verdict"] and row["kind"] in NO_PROGRESS
    ]


def labels_as_csv(labels: Iterable[Label]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(_COLUMNS)
    for each in labels:
        times = (iso_time(each.start), iso_time(each.end))
        writer.writerow([_escaped(each.instance), each.label, _escaped(each.group), *times])
    return text.getvalue()


def _escaped(name: str) -> str:
    """Quotes a name that a spreadsheet would run as a formula, as agents choose their own names."""
    return f"'{name}" if name.startswith((*_FORMULA_STARTS, "#")) else name


def _unescaped(cell: str) -> str:
    return cell[1:] if _escaped(cell[1:]) == cell else cell
