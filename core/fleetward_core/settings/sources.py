"""Settings for what is read from agents. docs/clients.md says what each one does."""

from fleetward_core.settings.section import Section


class Sources(Section):
    pass
