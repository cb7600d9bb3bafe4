"""Checks that telemetry carries its instance's token. Only such "bound" telemetry is acted on."""

import hmac
from dataclasses import dataclass

from fleetward_core.records import Attributes
from fleetward_core.tokens import instance_token
from fleetward_core.vocabulary import BINDING_ATTRIBUTE, INSTANCE_ATTRIBUTE


@dataclass(frozen=True)
class Binder:
    """Issues and verifies instances' tokens."""

    secret: str

    def value_for(self, instance: str) -> str:
        return instance_token(self.secret, instance)

    def proves(self, resource: Attributes) -> bool:
        instance, value = resource.get(INSTANCE_ATTRIBUTE), resource.get(BINDING_ATTRIBUTE)
        return (
            isinstance(instance, str)
            and isinstance(value, str)
            and hmac.compare_digest(value.encode(), self.value_for(instance).encode())
        )
