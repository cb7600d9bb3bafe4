"""Checks that telemetry carries its instance's token. Only such "bound" telemetry is acted on."""

import hmac
from dataclasses import dataclass

from fleetward_core.records import Attributes
from fleetward_core.tokens import TokenScope, instance_token
from fleetward_core.vocabulary import BINDING_ATTRIBUTE, INSTANCE_ATTRIBUTE


@dataclass(frozen=True)
class Binder:
    """Issues and verifies instances' tokens."""

    secret: str

    def value_for(self, instance: str) -> str:
        return instance_token(self.secret, instance)

    def proves(self, resource: Attributes) -> bool:
        instance, value = resource.get(INSTANCE_ATTRIBUTE), resource.get(BINDING_ATTRIBUTE)
        if not (isinstance(instance, str) and isinstance(value, str)):
            return False
        scope = TokenScope.claimed(value, instance)
        return (
            scope is not None
            and hmac.compare_digest(value.encode(), scope.token(self.secret).encode())
            and scope.covers(instance)
        )
