"""fleetward watches a fleet of AI agents, catches the stuck ones and gets them working again.

The public interface is the `fleetward` command and the names in `__all__`. Submodules are private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

import fleetward_sdk
from fleetward_core.errors import FleetwardError
from fleetward_core.version import __version__

if TYPE_CHECKING:
    from fleetward.frames import features, query
    from fleetward_core.custom_detector import CustomDetector
    from fleetward_sdk import (
        CircuitOpenError,
        Command,
        CommandKind,
        DecisionEvent,
        ErrorEvent,
        Event,
        Guard,
        Handlers,
        HealthEvent,
        IdleEvent,
        IncidentEvent,
        Instance,
        LoopError,
        MessageEvent,
        ModelCall,
        Pipeline,
        ProgressEvent,
        SpanProcessor,
        StageError,
        StageHealth,
        StageKilledError,
        StageTimeoutError,
        StageTransition,
        StateEvent,
        Subscription,
        Task,
        TaskBoard,
        TaskEvent,
        ToolCall,
        instance_token,
        subscribe,
    )

__all__ = [
    "CircuitOpenError",
    "Command",
    "CommandKind",
    "CustomDetector",
    "DecisionEvent",
    "ErrorEvent",
    "Event",
    "FleetwardError",
    "Guard",
    "Handlers",
    "HealthEvent",
    "IdleEvent",
    "IncidentEvent",
    "Instance",
    "LoopError",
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
    "query",
    "subscribe",
]

_NAMES_BY_MODULE = {
    "fleetward.frames": ("features", "query"),
    "fleetward_core.custom_detector": ("CustomDetector",),
    "fleetward_sdk": tuple(fleetward_sdk.__all__),
}


if not TYPE_CHECKING:  # or a type checker would accept any misspelt name

    def __getattr__(name: str) -> object:
        """Imports a public name on first use, since polars and scikit-learn take seconds."""
        for module, names in _NAMES_BY_MODULE.items():
            if name in names:
                return getattr(import_module(module), name)
        raise AttributeError(f"module 'fleetward' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
