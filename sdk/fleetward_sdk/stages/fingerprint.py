"""Hashes a stage's arguments, so that a resumed run can find the result of the same call.

Fingerprints are stored, so they must stay the same from one process and release to the next.
"""

import pickle
from hashlib import blake2b
from types import FunctionType, ModuleType
from typing import Any

from fleetward_sdk.stages.stored_names import as_first_released, stored_module_name

_PROTOCOL = 5
_OUR_PACKAGES = ("fleetward.", "fleetward_sdk.")


def fingerprint(value: object) -> str | None:
    """Returns None if the value cannot be hashed, as when it is nested too deeply."""
    try:
        return _digest(value)
    except Exception:
        return None


def _digest(value: object) -> str:
    sink = _HashWriter()
    _StablePickler(sink, _PROTOCOL).dump(value)
    return sink.hash.hexdigest()


class _HashWriter:
    def __init__(self) -> None:
        self.hash = blake2b(digest_size=16)

    def write(self, data: bytes) -> None:
        self.hash.update(data)


class _StablePickler(pickle.Pickler):
    """Pickles equal values alike. Plain pickles vary with set order and string identity."""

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
            return str, (f"{stored_module_name(obj.__module__)}.{obj.__qualname__}",)
        if type(obj).__module__.startswith(_OUR_PACKAGES):  # a Pipeline differs on a re-run
            return str, (type(obj).__qualname__,)
        try:
            return as_first_released(obj, obj.__reduce_ex__(_PROTOCOL))
        except Exception:  # such as a connection or a lock, which is not input data
            return str, (type(obj).__qualname__,)
