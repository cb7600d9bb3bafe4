"""Keeps the stage history of earlier releases usable although the SDK's modules have moved.

A pickled result names the module of each class in it, and so does a fingerprint.
"""

import io
import pickle
from typing import Any

from fleetward_core.commands import Command
from fleetward_core.stream import Event

# The modules that define public names and their methods, each with its name in the first release.
# Private modules are left out: their objects may have other fields now, so the stage runs again.
_STORED_NAMES = {
    "fleetward_sdk.calls": "fleetward.sdk.calls",
    "fleetward_sdk.handlers": "fleetward.sdk.handlers",
    "fleetward_sdk.identity": "fleetward.sdk.identity",
    "fleetward_sdk.instance": "fleetward.sdk.instance",
    "fleetward_sdk.processor": "fleetward.sdk.processor",
    "fleetward_sdk.reporter": "fleetward.sdk.reporter",
    "fleetward_sdk.stages.errors": "fleetward.stages.errors",
    "fleetward_sdk.stages.history": "fleetward.stages.history",
    "fleetward_sdk.stages.pipeline": "fleetward.stages.pipeline",
    "fleetward_sdk.subscriptions": "fleetward.sdk.events",
    "fleetward_sdk.tasks": "fleetward.sdk.tasks",
}
# Fields that commands and events have gained since the first release. Each defaults to None.
_ADDED_FIELDS = ("run", "parent_run", "waiting_for")
_CURRENT_NAMES = {stored: current for current, stored in _STORED_NAMES.items()}


def stored_module_name(module: str) -> str:
    """The name that a module has in fingerprints."""
    return _STORED_NAMES.get(module, module)


def as_first_released(value: object, reduced: Any) -> Any:
    """Leaves unset added fields out of a value's pickled state, so that its fingerprint stays."""
    if not isinstance(value, Command | Event):
        return reduced
    make, arguments, state, *rest = reduced
    state = {k: v for k, v in state.items() if v is not None or k not in _ADDED_FIELDS}
    return make, arguments, state, *rest


def load_result(pickled: bytes) -> Any:
    """Unpickles a stage's kept result, whichever release wrote it."""
    return _RenamingUnpickler(io.BytesIO(pickled)).load()


class _RenamingUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return super().find_class(_CURRENT_NAMES.get(module, module), name)
