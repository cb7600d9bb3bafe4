"""The SDK: what an agent's or an orchestrator's own process imports to work with fleetward.

The public interface is the names in `__all__`, which `fleetward` has too. Submodules are private.
Nothing here imports a heavy library.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from fleetward_core.errors import FleetwardError
from fleetward_core.version import __version__

if TYPE_CHECKING:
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
    from fleetward_sdk.calls import ModelCall, ToolCall
    from fleetward_sdk.guard.wrapper import Guard, LoopError
    from fleetward_sdk.handlers import Command, CommandKind, Handlers
    from fleetward_sdk.identity import instance_token
    from fleetward_sdk.instance import Instance
    from fleetward_sdk.processor import SpanProcessor
    from fleetward_sdk.stages.errors import (
        CircuitOpenError,
        StageError,
        StageKilledError,
        StageTimeoutError,
    )
    from fleetward_sdk.stages.history import StageHealth, StageTransition
    from fleetward_sdk.stages.pipeline import Pipeline
    from fleetward_sdk.subscriptions import Subscription, subscribe
    from fleetward_sdk.tasks import Task, TaskBoard

__all__ = [
    "CircuitOpenError",
    "Command",
    "CommandKind",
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
    "instance_token",
    "subscribe",
]

_NAMES_BY_MODULE = {
    "fleetward_sdk.calls": ("ModelCall", "ToolCall"),
    "fleetward_sdk.subscriptions": (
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
    "fleetward_sdk.guard.wrapper": ("Guard", "LoopError"),
    "fleetward_sdk.handlers": ("Command", "CommandKind", "Handlers"),
    "fleetward_sdk.identity": ("instance_token",),
    "fleetward_sdk.instance": ("Instance",),
    "fleetward_sdk.processor": ("SpanProcessor",),
    "fleetward_sdk.tasks": ("Task", "TaskBoard"),
    "fleetward_sdk.stages.errors": (
        "CircuitOpenError",
        "StageError",
        "StageKilledError",
        "StageTimeoutError",
    ),
    "fleetward_sdk.stages.history": ("StageHealth", "StageTransition"),
    "fleetward_sdk.stages.pipeline": ("Pipeline",),
}


if not TYPE_CHECKING:  # or a type checker would accept any misspelt name

    def __getattr__(name: str) -> object:
        """Imports a public name on first use, so that a program loads only the parts it uses."""
        for module, names in _NAMES_BY_MODULE.items():
            if name in names:
                return getattr(import_module(module), name)
        raise AttributeError(f"module 'fleetward_sdk' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
