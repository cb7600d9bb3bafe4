"""A user's pipeline whose stages take and return fleetward's own objects.

It prints the stages that really ran. Each release ran it twice, failing in the stages `middle` and
`last`, and the test resumes it from there:

    python pipeline.py FAILING_STAGE RELEASE
"""

import json
import sys
import time
from datetime import UTC, datetime

import fleetward

NOW = 1_800_000_000.0
time.time = lambda: NOW  # or the history would expire after 30 days

ERRORS = (
    "CircuitOpenError",
    "FleetwardError",
    "StageError",
    "StageKilledError",
    "StageTimeoutError",
)
_KINDS = (
    "",
    "Decision",
    "Error",
    "Health",
    "Idle",
    "Incident",
    "Message",
    "Progress",
    "State",
    "Task",
)
EVENTS = [f"{kind}Event" for kind in _KINDS]
NAMES = (
    *("Handlers", "Instance", "ModelCall", "Pipeline", "SpanProcessor", "StageError"),
    *("StageHealth", "Subscription", "Task", "TaskBoard", "instance_token", "subscribe"),
)

ADDED_FIELDS = ()  # since the release
if sys.argv[2] == "b151e82":
    ADDED_FIELDS += ("run", "parent_run", "waiting_for")
else:
    ERRORS += ("LoopError",)
    NAMES += ("CustomDetector", "Guard", "features", "query")

ran = []
pipeline = fleetward.Pipeline("nightly", resume=True, retries=0)


def make(cls, **values):
    """Fills the release's other fields with their own names."""
    names = [name for name in cls.__dataclass_fields__ if name not in ("type", *ADDED_FIELDS)]
    return cls(**{name: name for name in names} | values)


def examples():
    at = datetime.fromtimestamp(NOW, UTC)
    return {
        "plain": {"numbers": {1, 2, 3}, "at": at},
        "Task": fleetward.Task("t-1", "Begin", "ready", None, None, 5, [], [], None, True, "", ""),
        "ToolCall": fleetward.ToolCall("a listing"),
        "ModelCall": fleetward.ModelCall(10, 20, 0.5),
        "StageHealth": make(fleetward.StageHealth, last_at=at),
        "StageTransition": make(fleetward.StageTransition, at=at),
        "Command": make(fleetward.Command, kind=fleetward.CommandKind.RESTART),
        **{name: make(getattr(fleetward, name)) for name in EVENTS},
        **{name: getattr(fleetward, name)("why") for name in ERRORS},
        # Each class and function itself, as in `retry_on=StageError`.
        **{f"the name {name}": getattr(fleetward, name) for name in NAMES},
    }


def echo(name, value):
    ran.append(name)
    return value


def use(name, *_):
    ran.append(name)
    if name == sys.argv[1]:
        raise RuntimeError("failing as asked")


if __name__ == "__main__":
    for name, value in examples().items():
        result = pipeline.run(echo, name, value)
        assert (type(result), repr(result)) == (type(value), repr(value)), name
    pipeline.run(use, "live objects", pipeline, fleetward.TaskBoard())
    pipeline.stage(pipeline.health)()  # a stage that is a method of ours
    pipeline.run(use, "middle")
    pipeline.run(use, "last")
    print(json.dumps(ran))
