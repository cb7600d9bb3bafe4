"""Builds the supervisor agent's command line and config files, with our prompt and MCP tools."""

import json
import shutil
from pathlib import Path

from fleetward_collector.clients import profiles
from fleetward_core.errors import FleetwardError
from fleetward_core.home import Home
from fleetward_core.settings.agent import AgentSettings
from fleetward_core.text import duration
from fleetward_core.vocabulary import SUPERVISOR_AGENT
from fleetward_terminal.launch import find_client, own_command
from fleetward_terminal.profile import SuperviseOptions


def check_agent(settings: AgentSettings, has_tmux: bool) -> None:
    if not settings.command:
        return
    if not has_tmux:
        raise FleetwardError("agent.command is set, but the supervisor agent needs tmux")
    if shutil.which(settings.command[0]) is None:
        raise FleetwardError(f"agent.command: there is no program {settings.command[0]!r} on PATH")
    _recipe(settings)


def prepare_command(home: Home, settings: AgentSettings, folder: Path) -> list[str]:
    """Writes the agent's config files in `folder`, and returns its command line."""
    position, recipe = _recipe(settings)
    # Clients pass few variables to an MCP server, each differently, so set them with `env`.
    server = own_command(home, "mcp", "--supervisor", "--instance", SUPERVISOR_AGENT)
    # A JSON list of strings is TOML too.
    values = {"{prompt}": _prompt(settings), "{server}": json.dumps(server, ensure_ascii=False)}

    def filled(text: str) -> str:
        for mark, value in values.items():
            text = text.replace(mark, value)
        return text

    for name, content in recipe.files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(filled(content), "utf-8")
    program, own = settings.command[: position + 1], settings.command[position + 1 :]
    return [*program, *map(filled, recipe.arguments), *own]


def _recipe(settings: AgentSettings) -> tuple[int, SuperviseOptions]:
    position, profile = find_client(settings.command, profiles())
    if profile is None or profile.supervise is None:
        able = [each.name for each in profiles() if each.supervise]
        choices = " or ".join(filter(None, [", ".join(able[:-1]), *able[-1:]]))
        raise FleetwardError(
            f"agent.command: {settings.command[0]!r} cannot be given our tools; "
            f"use {choices}, or write it a profile with a [supervise] table"
        )
    return position, profile.supervise


def _prompt(settings: AgentSettings) -> str:
    return (
        Path(__file__)
        .with_name("prompt.md")
        .read_text("utf-8")
        .format(
            patience=duration(settings.patience_s),
            tokens=f"{settings.max_tokens:,}",
            cost=f"{settings.max_cost_usd:g}",
        )
    )
