"""Whatever is handed over as a stage, in one form."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from fleetward.stages.fingerprint import fingerprint


@dataclass(frozen=True)
class Work:
    function: Callable[..., Any]
    name: str
    is_async: bool
    given: object = None  # the inputs that it holds, beside its arguments
    coroutine: Any = None  # set if it is a coroutine object, which can run only once

    @classmethod
    def of(cls, stage: Any) -> Self:
        if inspect.iscoroutine(stage):
            return cls(
                lambda: stage, stage.__name__, True, inspect.getcoroutinelocals(stage), stage
            )
        function = stage if inspect.isclass(stage) else getattr(stage, "execute", stage)
        if not callable(function):
            raise TypeError(
                "a stage is a function, a coroutine or an object with execute(), "
                f"not {type(stage).__name__}"
            )
        if isinstance(stage, partial):
            inner = cls.of(stage.func)
            return cls(stage, inner.name, inner.is_async, (inner.given, stage.args, stage.keywords))
        return cls(function, _name(stage), is_async(function), _given(function))


def is_async(function: Callable[..., Any]) -> bool:
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))


def _name(stage: Any) -> str:
    if inspect.ismethod(stage) and stage.__name__ == "execute":
        stage = stage.__self__
    name = getattr(stage, "__name__", None) or getattr(stage, "name", None)
    if name == "<lambda>":  # two of them must not share a breaker or a result
        code = stage.__code__
        constants = [each for each in code.co_consts if not inspect.iscode(each)]
        digest = fingerprint((code.co_code, code.co_names, code.co_freevars, constants))
        return f"lambda-{(digest or '')[:6]}"
    return name if isinstance(name, str) and name else type(stage).__name__


def _given(function: Callable[..., Any]) -> object:
    """`Resize(a).execute()` and `lambda: resize(a)` must not be taken for the same with `b`."""
    if inspect.ismethod(function):
        return function.__self__
    if not inspect.isfunction(function):
        return function
    if function.__name__ == "<lambda>":
        inputs = inspect.getclosurevars(function)
        return inputs.nonlocals, inputs.globals, function.__defaults__
    return None
