"""Size-limited caches, for code that follows an endless stream of records."""

from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

_Value = TypeVar("_Value")


class BoundedMap(Generic[_Value]):
    """A mapping that forgets its oldest keys."""

    def __init__(self, capacity: int = 20_000) -> None:
        self._items: OrderedDict[Hashable, _Value] = OrderedDict()
        self._capacity = capacity
        self.get = self._items.get

    def discard(self, key: Hashable) -> None:
        self._items.pop(key, None)

    def put(self, key: Hashable, value: _Value) -> None:
        self._items[key] = value
        self._items.move_to_end(key)
        if len(self._items) > self._capacity:
            self._items.popitem(last=False)


class CallKeys:
    """Builds ids for calls that a client gives none, the same from each of the client's sources.

    A key is a description of the call, and the number of such calls that the source has reported.
    """

    def __init__(self) -> None:
        self._counts: BoundedMap[int] = BoundedMap()
        self._given: BoundedMap[str] = BoundedMap()

    def key(self, record_id: object, *likeness: object) -> str:
        """A record that is delivered again gets the same key."""
        key = self._given.get(str(record_id))
        if key is None:
            alike = " ".join(map(str, likeness))
            position = (self._counts.get(alike) or 0) + 1
            key = f"{alike} {position}"
            self._counts.put(alike, position)
            self._given.put(str(record_id), key)
        return key
