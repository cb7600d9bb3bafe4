"""fleetward watches a fleet of AI agents, catches the stuck ones and gets them working again.

The public interface is the `fleetward` command and the names in `__all__`. Submodules are private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from fleetward_core.errors import FleetwardError

if TYPE_CHECKING:
    from fleetward.frames import features
    from fleetward.sdk.calls import ModelCall, ToolCall
    from fleetward.sdk.events import Subscription, subscribe
    from fleetward.sdk.handlers import Command, CommandKind, Handlers
    from fleetward.sdk.identity import instance_token
    from fleetward.sdk.instance import Instance
    from fleetward.sdk.processor import SpanProcessor
    from fleetward.sdk.tasks import Task, TaskBoard
    from fleetward.stages.errors import (
        CircuitOpenError,
        StageError,
        StageKilledError,
        StageTimeoutError,
    )
    from fleetward.stages.history import StageHealth, StageTransition
    from fleetward.stages.pipeline import Pipeline
    from fleetward_core.stream import (
        DecisionEvent,
        ErrorEvent,
        Event,
        HealthEvent,
        IdleEvent,
        IncidentEvent,
        MessageEvent,
        ProgressEvent,
        StateEvent,
        TaskEvent,
    )

__all__ = [
    "CircuitOpenError",
    "Command",
    "CommandKind",
    "DecisionEvent",
    "ErrorEvent",
    "Event",
    "FleetwardError",
    "Handlers",
    "HealthEvent",
    "IdleEvent",
    "IncidentEvent",
    "Instance",
    "MessageEvent",
    "ModelCall",
    "Pipeline",
    "ProgressEvent",
    "SpanProcessor",
    "StageError",
    "StageHealth",
    "StageKilledError",
    "StageTimeoutError",
    "StageTransition",
    "StateEvent",
    "Subscription",
    "Task",
    "TaskBoard",
    "TaskEvent",
    "ToolCall",
    "__version__",
    "features",
    "instance_token",
    "subscribe",
]
__version__ = "0.1.0"

_NAMES_BY_MODULE = {
    "frames": ("features",),
    "sdk.calls": ("ModelCall", "ToolCall"),
    "sdk.events": (
        "DecisionEvent",
        "ErrorEvent",
        "Event",
        "HealthEvent",
        "IdleEvent",
        "IncidentEvent",
        "MessageEvent",
        "ProgressEvent",
        "StateEvent",
        "TaskEvent",
        "Subscription",
        "subscribe",
    ),
    "sdk.handlers": ("Command", "CommandKind", "Handlers"),
    "sdk.identity": ("instance_token",),
    "sdk.instance": ("Instance",),
    "sdk.processor": ("SpanProcessor",),
    "sdk.tasks": ("Task", "TaskBoard"),
    "stages.errors": ("CircuitOpenError", "StageError", "StageKilledError", "StageTimeoutError"),
    "stages.history": ("StageHealth", "StageTransition"),
    "stages.pipeline": ("Pipeline",),
}


if not TYPE_CHECKING:  # or a type checker would accept any misspelt name

    def __getattr__(name: str) -> object:
        """polars and scikit-learn take seconds to import, so only those who use them wait."""
        for module, names in _NAMES_BY_MODULE.items():
            if name in names:
                return getattr(import_module(f"fleetward.{module}"), name)
        raise AttributeError(f"module 'fleetward' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
