"""Settings for what is read from agents. docs/clients.md says what each one does."""

from pydantic import field_validator

from fleetward_core.settings.section import Section


class Sources(Section):
    transcripts: bool = True
    programs: tuple[str, ...] = ()

    @field_validator("programs", mode="before")
    @classmethod
    def _from_commas(cls, names: object) -> object:
        """A variable cannot hold a list."""
        return [name.strip() for name in names.split(",")] if isinstance(names, str) else names
