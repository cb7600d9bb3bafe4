"""`Pipeline`: the public API for running functions as supervised stages."""

import threading
import time
from collections.abc import Callable, Coroutine
from dataclasses import replace
from functools import partial, update_wrapper
from typing import Any, ParamSpec, Protocol, TypeVar, overload

from fleetward_core.compat import Unpack
from fleetward_core.home import Home
from fleetward_sdk.stages import history
from fleetward_sdk.stages.call import StageCall
from fleetward_sdk.stages.child_main import enclosing_runs
from fleetward_sdk.stages.definition import StageDefinition, is_async
from fleetward_sdk.stages.history import StageHealth, StageTransition
from fleetward_sdk.stages.policy import StageOptions, StagePolicy
from fleetward_sdk.stages.run import PipelineRun

_P = ParamSpec("_P")
_R = TypeVar("_R")
_R_co = TypeVar("_R_co", covariant=True)


class _Executable(Protocol[_P, _R_co]):
    def execute(self, *args: _P.args, **kwargs: _P.kwargs) -> _R_co: ...


class _Decorator(Protocol):
    def __call__(self, work: Callable[_P, _R], /) -> Callable[_P, _R]: ...


class Pipeline:
    """One run of a pipeline, whose stages are retried, timed out and recorded.

    With `resume`, a stage that was completed in the run `run_id` (by default the latest) is
    skipped, and its result returned. The options are the defaults for its stages.
    """

    def __init__(
        self,
        name: str,
        *,
        resume: bool = False,
        run_id: str | None = None,
        **options: Unpack[StageOptions],
    ) -> None:
        StagePolicy.of(options)
        self.name = _checked("a pipeline's name", name)
        self._resume = resume
        self._afresh = not resume
        self._run_id = None if run_id is None else _checked("run_id", run_id)
        self._options = options
        self._run: PipelineRun | None = None
        self._lock = threading.Lock()

    @property
    def run_id(self) -> str:
        return self._current_run().recorder.run_id

    @overload
    def run(self, work: _Executable[_P, _R], /, *args: _P.args, **kwargs: _P.kwargs) -> _R: ...
    @overload
    def run(self, work: Callable[_P, _R], /, *args: _P.args, **kwargs: _P.kwargs) -> _R: ...
    @overload
    def run(self, work: Coroutine[Any, Any, _R], /) -> Coroutine[Any, Any, _R]: ...
    def run(self, work: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Run a stage with the pipeline's options. If it is asynchronous, await the result."""
        return self.stage(work)(*args, **kwargs)

    @overload
    def stage(
        self,
        work: _Executable[_P, _R],
        /,
        *,
        name: str | None = None,
        **options: Unpack[StageOptions],
    ) -> Callable[_P, _R]: ...
    @overload
    def stage(
        self, work: Callable[_P, _R], /, *, name: str | None = None, **options: Unpack[StageOptions]
    ) -> Callable[_P, _R]: ...
    @overload
    def stage(
        self,
        work: Coroutine[Any, Any, _R],
        /,
        *,
        name: str | None = None,
        **options: Unpack[StageOptions],
    ) -> Callable[[], Coroutine[Any, Any, _R]]: ...
    @overload
    def stage(
        self, /, *, name: str | None = None, **options: Unpack[StageOptions]
    ) -> _Decorator: ...
    def stage(
        self, work: Any = ..., /, *, name: str | None = None, **options: Unpack[StageOptions]
    ) -> Any:
        """Return a supervised function that does the work. It serves as a decorator too."""
        if work is ...:
            return partial(self.stage, name=name, **options)
        definition = StageDefinition.of(work)
        if name is not None:
            definition = replace(definition, name=_checked("a stage's name", name), origin=None)
        policy = _policy_for(StagePolicy.of(self._options | options), definition)

        def supervised(*args: Any, **kwargs: Any) -> Any:
            return StageCall(self._current_run(), definition, policy, args, kwargs).run()

        async def supervised_async(*args: Any, **kwargs: Any) -> Any:
            return await StageCall(
                self._current_run(), definition, policy, args, kwargs
            ).run_async()

        return update_wrapper(
            supervised_async if definition.is_async else supervised, definition.function, updated=()
        )

    def history(
        self, stage: str | None = None, *, run_id: str | None = None
    ) -> list[StageTransition]:
        """The transitions of every run of this pipeline, or of one, oldest first."""
        return history.transitions(Home.locate(), self.name, stage, run_id)

    def health(self) -> dict[str, StageHealth]:
        """Return each stage's health, by its name."""
        return {each.stage: each for each in history.health(Home.locate(), time.time(), self.name)}

    def __reduce__(self) -> tuple[Any, ...]:
        """Keeps the run id, so that stages called from a child process join the same run."""
        again = partial(Pipeline, resume=self._resume, run_id=self.run_id, **self._options)
        return again, (self.name,), {"_afresh": False}

    def _current_run(self) -> PipelineRun:
        """Starts the run on first use, so that merely defining stages touches no file."""
        with self._lock:
            if self._run is None:
                run_id, resume, afresh = self._run_id, self._resume, self._afresh
                if (outer := enclosing_runs.get(self.name)) and run_id in (None, outer[0]):
                    (run_id, resume), afresh = outer, False
                self._run = PipelineRun(Home.locate(), self.name, run_id, resume, afresh)
            return self._run


def _checked(what: str, name: object) -> str:
    if not (isinstance(name, str) and name.strip() and name.isprintable()):
        raise ValueError(f"{what} should be one line of text, not {name!r}")
    return name


def _policy_for(policy: StagePolicy, work: StageDefinition) -> StagePolicy:
    if policy.fallback and is_async(policy.fallback) and not work.is_async:
        raise TypeError(f"stage {work.name} is not asynchronous, so its fallback cannot be")
    if work.coroutine is None:
        return policy
    if policy.process:
        raise TypeError(f"to run {work.name} in a child process, give its function uncalled")
    return replace(policy, retries=0)  # a coroutine object can run only once
