"""Pickles a stage for its child process, and its result or exception for the way back."""

import io
import pickle
import sys
from functools import reduce
from types import FunctionType
from typing import Any

import cloudpickle

from fleetward_core.compat import EXCEPTION_GROUPS


class _StagePickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.classes: list[type] = []

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, type):
            self.classes.append(obj)
        elif isinstance(obj, FunctionType) and obj.__module__ != "__main__":
            # A decorated function's name refers to its wrapper, so reach it through `__wrapped__`.
            module = sys.modules.get(obj.__module__)
            named = reduce(
                lambda at, name: getattr(at, name, None), obj.__qualname__.split("."), module
            )
            if getattr(named, "__wrapped__", None) is obj:
                return getattr, (named, "__wrapped__")
        return super().reducer_override(obj)


class _ResultPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles the parent's classes by index, as unpickling a copy would replace their methods."""

    def __init__(self, file: io.BytesIO, classes: list[type]) -> None:
        super().__init__(file)
        self._numbers = {id(each): number for number, each in enumerate(classes)}

    def persistent_id(self, obj: Any) -> int | None:
        return self._numbers.get(id(obj))

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, BaseException) and not _is_rebuilt_by_its_args(obj):
            if isinstance(obj, EXCEPTION_GROUPS):  # `__new__` needs its arguments
                return super().reducer_override(obj)
            # Drop what cannot be pickled, such as a connection, and keep the exception.
            arguments = tuple(
                each if isinstance(each, BaseException) or _is_picklable(each) else repr(each)
                for each in obj.args
            )
            state = {
                name: each if _is_picklable(each) else None for name, each in vars(obj).items()
            }
            return _exception, (type(obj), arguments), state
        return super().reducer_override(obj)


class _ResultUnpickler(pickle.Unpickler):
    def __init__(self, payload: bytes, classes: list[type]) -> None:
        super().__init__(io.BytesIO(payload))
        self._classes = classes

    def persistent_load(self, number: Any) -> type:
        return self._classes[int(number)]


def pack_work(work: object) -> tuple[bytes, list[type]]:
    """Returns the pickled work, and the classes in it, which its result may refer to."""
    pickler = _StagePickler(file := io.BytesIO())
    pickler.dump(work)
    classes = list(pickler.classes)
    pickler.dump(classes)
    return file.getvalue(), classes


def unpack_work(payload: bytes) -> tuple[Any, list[type]]:
    unpickler = pickle.Unpickler(io.BytesIO(payload))
    return unpickler.load(), unpickler.load()


def pack_outcome(outcome: object, classes: list[type]) -> bytes:
    _ResultPickler(file := io.BytesIO(), classes).dump(outcome)
    return file.getvalue()


def unpack_outcome(payload: bytes, classes: list[type]) -> Any:
    return _ResultUnpickler(payload, classes).load()


def _is_rebuilt_by_its_args(error: BaseException) -> bool:
    """Whether pickle can rebuild the exception. A custom `__init__` often rejects its `args`."""
    try:
        recipe: Any = error.__reduce__()
        make, arguments, *state = recipe
        return _is_picklable((arguments, state)) and bool(make(*arguments).args == error.args)
    except Exception:
        return False


def _is_picklable(value: object) -> bool:
    try:
        cloudpickle.dumps(value)
    except Exception:
        return False
    return True


def _exception(kind: type[BaseException], arguments: tuple[Any, ...]) -> BaseException:
    error = kind.__new__(kind)
    error.args = arguments
    return error
