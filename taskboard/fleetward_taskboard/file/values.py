"""Parses the values of fields in tasks.md: statuses, names, paths, percentages and dates."""

import json
import re
import warnings
from collections.abc import Iterable, Iterator
from datetime import datetime

from dateutil import parser as dates

from fleetward_taskboard.task import TaskStatus

_STATUSES = {status.replace("_", ""): status for status in TaskStatus} | {
    "done": TaskStatus.COMPLETED,
    "complete": TaskStatus.COMPLETED,
    "todo": TaskStatus.PENDING,
    "notstarted": TaskStatus.PENDING,
    "inreview": TaskStatus.REVIEW,
    "underreview": TaskStatus.REVIEW,
    "needsreview": TaskStatus.REVIEW,
}
# The words, between any decoration and any remark: ✅ **Done** (merged on Monday)
STATUS = re.compile(
    r"(?:\[[ xX~]\]|[\W_])*+(?P<words>[A-Za-z]+(?:(?:\s+|[_-])[A-Za-z]+)?)(?![^\W_])"
    r"(?P<remark>[^\w(|/]*+\(.*|[*_`]*\s+[-\u2013\u2014#]+\s.*|[^\w|/?]*(?:\s\d[\d\s:%./-]*)?|_+)"
)
_EMPTY = re.compile(
    r"(?i)[\W_]*+(?:none|n/?a|null|nil|no|false|nobody|unassigned|not assigned|"
    r"no (?:deps|dependency|dependencies|blockers?|artifacts))?[\W_]*"
    r"|[\W_]*+(?:none|n/a)[*_`]*(?: yet|\s*\(.*| [-\u2013\u2014] .*)"
)
GROUP = re.compile(r"(?i)(?:phase|milestone|sprint|epic|stage|wave|week|(?:user )?story)\b")
_BOXES = {"": TaskStatus.PENDING} | dict.fromkeys("-~/", TaskStatus.IN_PROGRESS)
_BOXES |= dict.fromkeys("xX✓✔✅", TaskStatus.COMPLETED)
_LINK = re.compile(r"\[([^\[\]]+)\]\([^()]*\)")
_FILE = re.compile(r"\.[A-Za-z]\w*$|[/\\]$")
_NO_FILE = re.compile(r"(?i)https?://.*|#\d+|tbd")
_PRIORITIES = {"critical": 0, "urgent": 0, "highest": 0, "high": 1, "low": 3, "lowest": 4}
_WRAPPING = " \t`'\"\u2018\u2019\u201c\u201d"


def status(text: str) -> TaskStatus | None:
    found = STATUS.fullmatch(text)
    return _STATUSES.get(re.sub("[^a-z]", "", found["words"].lower())) if found else None


def box_status(mark: str) -> TaskStatus | None:
    bare = mark.replace("\ufe0f", "").strip()  # without the selector that makes a tick an emoji
    return _BOXES.get(bare) or status(bare)


def is_cut_status(text: str) -> bool:
    letters = re.sub("[^a-z]", "", text.lower())
    return status(text) is None and any(known.startswith(letters) for known in _STATUSES)


def remark(text: str) -> str | None:
    """Returns the text after a status, such as the reason in `blocked (no API key)`."""
    found = STATUS.fullmatch(text)
    return unless_empty(found["remark"].strip(" ()*_`#-\u2013\u2014")) if found else None


def unless_empty(text: str) -> str | None:
    """Returns the text, or None if it is a placeholder such as "none" or "n/a"."""
    return None if _EMPTY.fullmatch(text) else text


def plain(text: str) -> str:
    return _LINK.sub(r"\1", text).strip(_WRAPPING + "*_@")


def name(text: str) -> str | None:
    """Returns an agent's name without markup or remark: dev-1 for `@dev-1 (since Monday)`."""
    bare = plain(re.sub(r"(?<=\S)\s+\([^()]*\)$", "", text))
    return None if bare.lower() == "tbd" else unless_empty(bare)


def references(texts: Iterable[str]) -> Iterator[str]:
    for text in filter(unless_empty, texts):
        bare = re.sub(r"(?<=[\w`*\]])\s+\([^()]*\)", "", _LINK.sub(r"\1", " ".join(text.split())))
        for item in re.split(r"[,;]", bare):
            item = re.sub(r"[✅✓✔☑⏳\ufe0f]", "", item).strip(_WRAPPING + "[]()*_.~")
            if unless_empty(item) and not re.match(r"(?i)blocks\W*:", item):
                yield item


def paths(texts: Iterable[str]) -> Iterator[str]:
    """Yields artifact paths. Skips URLs and prose, which would count as missing files."""
    for text in filter(unless_empty, texts):
        text = re.sub(r"\[[^\[\]]*\]\(([^()]+)\)", r"\1", text)
        text = re.sub(r"(?<=\S)\s+\([^()]*\)(?=\s*(?:[,;\]]|$))", "", text)
        for item in re.findall(r"(?:`[^`]*`|\{[^{}]*\}|[^,;])+", text):
            for path in _paths_in(item.strip()):
                if unless_empty(path) and not _NO_FILE.fullmatch(path):
                    yield from _expanded(re.sub(r"(?<=\w)(?::|#L)\d+(?:-L?\d+)?$", "", path))


def _paths_in(item: str) -> list[str]:
    start = re.split(r"(?<=[\w/`*])(?: [-\u2013\u2014]|:) ", item)[0]
    if quoted := re.findall("`([^`]+)`", start) or re.findall("`([^`]+)`", item):
        return [path for path in quoted if path == quoted[0] or _FILE.search(path)]
    path = _without_list_brackets(start.strip(_WRAPPING)).strip(_WRAPPING)
    path = re.sub(r"(?<!\S)\*\*(\w[^*]*)\*\*(?!\S)|(\.\w+)\.$", r"\1\2", path)
    words = [word for word in path.split() if word not in ("and", "&", "+")]
    if len(words) > 1 and all(map(_FILE.search, words)):
        return words
    return [path] if len(words) == 1 or _FILE.search(path) or re.match(r"\S*[/\\]", path) else []


def _expanded(path: str) -> list[str]:
    found = re.fullmatch(r"([^{}]*)\{([^{}]*,[^{}]*)\}(.*)", path)
    return [found[1] + part.strip() + found[3] for part in found[2].split(",")] if found else [path]


def _without_list_brackets(path: str) -> str:
    """Strips the brackets of a list, but keeps those in a name such as pages/[id].tsx."""
    if path.startswith("[") and (path.endswith("]") or path.count("[") > path.count("]")):
        path = path[1:]
    return path[:-1] if path.endswith("]") and path.count("]") > path.count("[") else path


def percentage(text: str) -> int | None:
    found = re.match(r"\W*(\d{1,9}(?:[.,]\d+)?)\s*(?:(?:/|of)\s*([1-9]\d{0,8}))?", text)
    if found is None:
        return None
    number = float(found[1].replace(",", "."))
    return min(round(100 * number / int(found[2] or 100)), 100)


def priority(text: str) -> int:
    if found := re.search(r"(?i)\bp?(\d)\b", text):
        return int(found[1])
    return next((_PRIORITIES[w] for w in re.findall(r"\w+", text.lower()) if w in _PRIORITIES), 2)


def metadata(texts: Iterable[str]) -> dict[str, object]:
    try:
        value = json.loads(" ".join(texts).strip("` "))
    except (ValueError, RecursionError):
        return {}
    return {key.lower(): each for key, each in value.items()} if isinstance(value, dict) else {}


def day_comes_first(texts: Iterable[str]) -> bool | None:
    """Whether the file's dates put the day before the month, or None if none of them shows it."""
    for text in texts:
        if (found := re.match(r"(\d\d?)[/-](\d\d?)[/-]", text)) and max(
            map(int, found.groups())
        ) > 12:
            return int(found[1]) > 12
    return None


def timestamp(text: str, day_first: bool | None) -> float | None:
    """Parses a date, in local time unless it names a zone. An ambiguous 01/02/2026 gives None."""
    text = plain(text)
    numbers = re.match(r"(\d\d?)([/.-])(\d\d?)\2", text)
    if numbers and numbers[2] == ".":
        day_first = True
    if numbers and day_first is None and int(numbers[1]) != int(numbers[3]):
        return None
    if len(re.findall(r"\d", text)) < 4 or len(text) > 60:
        return None
    try:
        return datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError, OSError):
        pass
    try:
        with warnings.catch_warnings(action="ignore"):  # dateutil warns of unknown time zones
            return float(dates.parse(text, dayfirst=bool(numbers and day_first)).timestamp())
    except (ValueError, OverflowError, OSError):
        return None
