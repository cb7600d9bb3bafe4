"""Proof that telemetry comes from the process that `fleetward run` started under a name."""

import hmac
from dataclasses import dataclass

from fleetward_core.records import Attributes
from fleetward_core.vocabulary import BINDING_ATTRIBUTE, INSTANCE_ATTRIBUTE


@dataclass(frozen=True)
class Binder:
    secret: str

    def value_for(self, instance: str) -> str:
        """Reveals nothing of the secret, and is of no use for another instance."""
        return hmac.new(self.secret.encode(), f"bind {instance}".encode(), "sha256").hexdigest()

    def proves(self, resource: Attributes) -> bool:
        instance, value = resource.get(INSTANCE_ATTRIBUTE), resource.get(BINDING_ATTRIBUTE)
        return (
            isinstance(instance, str)
            and isinstance(value, str)
            and hmac.compare_digest(value.encode(), self.value_for(instance).encode())
        )
