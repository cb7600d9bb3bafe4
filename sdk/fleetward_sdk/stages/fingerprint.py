"""Tells whether a stage is given the same arguments as in an earlier process."""

import pickle
from hashlib import blake2b
from types import FunctionType, ModuleType
from typing import Any

_PROTOCOL = 5


def fingerprint(value: object) -> str | None:
    """None if it cannot be told, as with a structure that is nested too deeply."""
    try:
        return _digest(value)
    except Exception:
        return None


def _digest(value: object) -> str:
    sink = _Sink()
    _StablePickler(sink, _PROTOCOL).dump(value)
    return sink.hash.hexdigest()


class _Sink:
    def __init__(self) -> None:
        self.hash = blake2b(digest_size=16)

    def write(self, data: bytes) -> None:
        self.hash.update(data)


class _StablePickler(pickle.Pickler):
    """A plain pickle varies with the order of sets, and with which equal strings are one object."""

    def persistent_id(self, obj: Any) -> object:
        if type(obj) is str:
            return obj.encode(errors="surrogatepass")
        return sorted(map(_digest, obj)) if isinstance(obj, set | frozenset) else None

    def reducer_override(self, obj: Any) -> Any:
        if obj is str:
            return NotImplemented
        if isinstance(obj, ModuleType):
            return str, (obj.__name__,)
        if isinstance(obj, type | FunctionType):
            return str, (f"{obj.__module__}.{obj.__qualname__}",)
        if type(obj).__module__.startswith("fleetward."):  # the pipeline differs on a re-run
            return str, (type(obj).__qualname__,)
        try:
            return obj.__reduce_ex__(_PROTOCOL)
        except Exception:  # a connection or a lock is a means, not an input
            return str, (type(obj).__qualname__,)
