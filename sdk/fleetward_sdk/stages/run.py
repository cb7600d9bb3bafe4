"""`PipelineRun`: the state that all stage calls in one run of a pipeline share."""

import threading
import time
from collections import Counter
from collections.abc import Callable

from fleetward_core.home import Home
from fleetward_sdk.stages.recorder import Recorder
from fleetward_sdk.stages.spans import AttemptSpans

# Attempts that could not be stopped, by pipeline and stage. Global, as they can outlive a run.
_lingering: dict[tuple[str, str], list[Callable[[], bool]]] = {}
_lingering_lock = threading.Lock()


class PipelineRun:
    """One run's recorder, span exporter and call counts."""

    def __init__(
        self, home: Home, pipeline: str, run_id: str | None, resume: bool, afresh: bool
    ) -> None:
        self.resume = resume
        self.recorder = Recorder(home, pipeline, lambda: time.time())
        orphans = self.recorder.begin_run(run_id, resume, afresh)
        self.spans = AttemptSpans(home, pipeline, self.recorder.run_id)
        for orphan in orphans:
            self.spans.interrupted(
                orphan["stage"], orphan["retries"], orphan["run_id"], orphan["at"]
            )
        self._calls = Counter[tuple[str, str]]()
        self._lock = threading.Lock()

    def key(self, stage: str, digest: str) -> str:
        """Returns the key of a call's saved result: its inputs' digest and a repeat count."""
        with self._lock:
            self._calls[stage, digest] += 1
            return f"{digest} {self._calls[stage, digest]}"

    def note_lingering(self, stage: str, is_running: Callable[[], bool]) -> None:
        key = self.recorder.pipeline, stage
        with _lingering_lock:
            _lingering[key] = [is_running, *(on for on in _lingering.get(key, ()) if on())]

    def is_lingering(self, stage: str) -> bool:
        return any(is_on() for is_on in _lingering.get((self.recorder.pipeline, stage), ()))
