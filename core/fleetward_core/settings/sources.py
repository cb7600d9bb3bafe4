"""Settings for what is read from agents: `[sources]`."""

from pydantic import Field

from fleetward_core.settings.section import Names, Section


class SourcesSettings(Section):
    """What is read from agents, besides their telemetry."""

    transcripts: bool = Field(
        default=True, description="Whether the coding CLIs' transcripts are read."
    )
    discover: bool = Field(
        default=True,
        description="Whether agents are also found on further tmux servers, and outside tmux by "
        "their transcripts.",
    )
    programs: Names = Field(
        default=(),
        description='Other programs or scripts to watch, by file name, such as `["goose", '
        '"worker.py"]`.',
    )
