"""Shortens names for charts and graphs, so that different names still look different."""

from collections import Counter
from collections.abc import Iterable
from itertools import takewhile

_LENGTH = 30
_HEAD = 12


def shortened(names: Iterable[str]) -> dict[str, str]:
    """Leaves out a long name's middle, or else what it shares with the name most like it."""
    short = {name: _with_part(name, len(name)) for name in names}
    uses = Counter(short.values())
    alike = [name for name in short if uses[short[name]] > 1]
    for name in alike:
        shared = max(_shared_length(name, other) for other in alike if other != name)
        short[name] = _with_part(name, shared + _HEAD // 2)
    return short


def _with_part(name: str, end: int) -> str:
    """The name's head, and as much as fits of what comes before `end`."""
    if len(name) <= _LENGTH:
        return name
    start = max(min(end, len(name)) - (_LENGTH - _HEAD - 1), _HEAD)
    return f"{name[:_HEAD]}{'…' * (start > _HEAD)}{name[start:end]}{'…' * (end < len(name))}"


def _shared_length(one: str, other: str) -> int:
    return sum(takewhile(bool, map(str.__eq__, one, other)))
