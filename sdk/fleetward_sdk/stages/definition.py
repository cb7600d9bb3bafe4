"""Normalises a function, a coroutine or an object with `execute()` into a `StageDefinition`."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from fleetward_core.compat import Self
from fleetward_sdk.stages.fingerprint import fingerprint
from fleetward_sdk.stages.stored_names import stored_module_name


@dataclass(frozen=True)
class StageDefinition:
    """The function that a stage runs, and the name that it is recorded under."""

    function: Callable[..., Any]
    name: str
    is_async: bool
    coroutine: Any = None  # set if it is a coroutine object, which can run only once
    origin: str | None = None  # its module, to tell apart functions with the same name

    @classmethod
    def of(cls, stage: Any) -> Self:
        if inspect.iscoroutine(stage):
            return cls(lambda: stage, _name(stage), True, stage)
        function = stage if inspect.isclass(stage) else getattr(stage, "execute", stage)
        if not callable(function):
            raise TypeError(
                "a stage is a function, a coroutine or an object with execute(), "
                f"not {type(stage).__name__}"
            )
        if isinstance(stage, partial):
            inner = cls.of(stage.func)
            return replace(inner, function=stage)
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(
                f"{_name(stage)} is a generator, whose work would be done after the stage has "
                "ended; hand over a function that collects its items"
            )
        origin = getattr(function, "__module__", None)
        return cls(function, _name(stage), is_async(function), origin=origin)

    def fingerprint(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str | None:
        """Returns a digest of the call's inputs, or None if they cannot be fingerprinted."""
        try:
            captured = _captured_state(self.coroutine or self.function)
        except ValueError:  # a variable of a lambda has no value yet
            return None
        origin = self.origin and stored_module_name(self.origin)
        return fingerprint((origin, captured, args, sorted(kwargs.items())))


def is_async(function: Callable[..., Any]) -> bool:
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))


def _name(stage: Any) -> str:
    if inspect.ismethod(stage) and stage.__name__ == "execute":
        stage = stage.__self__
    name = getattr(stage, "__name__", None) or getattr(stage, "name", None)
    if name == "<lambda>":  # different lambdas must not share a breaker or a saved result
        code = stage.__code__
        constants = [each for each in code.co_consts if not inspect.iscode(each)]
        digest = fingerprint((code.co_code, code.co_names, code.co_freevars, constants))
        return f"lambda-{(digest or '')[:6]}"
    if not (isinstance(name, str) and name):
        return type(stage).__name__
    # Include the class: many have a `run` method, and they must not share a breaker.
    if inspect.ismethod(stage):
        owner = stage.__self__
        return f"{(owner if inspect.isclass(owner) else type(owner)).__name__}.{name}"
    scoped = getattr(stage, "__qualname__", name).rpartition("<locals>.")[2]
    return scoped.removesuffix(".execute") if scoped.endswith(f".{name}") else name


def _captured_state(work: Any) -> object:
    """Returns a callable's captured state, so that `Resize(a)` and `Resize(b)` differ as inputs."""
    if inspect.iscoroutine(work):
        return inspect.getcoroutinelocals(work)
    if isinstance(work, partial):
        return _captured_state(work.func), work.args, work.keywords
    if inspect.ismethod(work):
        return work.__self__
    if not inspect.isfunction(work):
        return work
    if work.__name__ == "<lambda>":
        variables = inspect.getclosurevars(work)
        return variables.nonlocals, variables.globals, work.__defaults__
    return None
