"""Settings for receiving and keeping telemetry. See docs/receiver.md and docs/store.md."""

from fleetward_core.settings.section import Section


class Receive(Section):
    pass


class Store(Section):
    pass
