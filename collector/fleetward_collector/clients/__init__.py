"""The registry of clients: the coding CLIs that fleetward supports, one folder each.

Other code reaches a client only through this module. To add one, copy a folder and list it here.
"""

from functools import cache
from pathlib import Path

from fleetward_collector.clients import (
    aider,
    claude,
    codex,
    copilot,
    gemini,
    opencode,
    pi,
    qwen,
    simulated,
)
from fleetward_collector.clients.base import Client
from fleetward_core.home import Home
from fleetward_terminal.profile import Profile, load_profile

CLIENTS: tuple[Client, ...] = (
    claude.CLIENT,
    codex.CLIENT,
    gemini.CLIENT,
    opencode.CLIENT,
    qwen.CLIENT,
    copilot.CLIENT,
    pi.CLIENT,
    aider.CLIENT,
    simulated.CLIENT,
)

# The parts, by the name of their client. A client that lacks a part is left out.
READERS = {c.name: c.transcript_reader for c in CLIENTS if c.transcript_reader}
LOCATORS = {c.name: c.transcript_locator for c in CLIENTS if c.transcript_locator}
HOOK_READERS = {c.name: c.hook_reader for c in CLIENTS if c.hook_reader}

CLIENT_NAMES = frozenset(name for c in CLIENTS for name in (c.name, *c.aliases))


def profiles() -> tuple[Profile, ...]:
    """All screen profiles. The user's own come first, and replace ours of the same name."""
    return _load_profiles(Home.locate().path / "profiles")


def profile_named(name: str | None) -> Profile | None:
    return next((profile for profile in profiles() if profile.name == name), None)


@cache
def _load_profiles(user_folder: Path) -> tuple[Profile, ...]:
    files = [*sorted(user_folder.glob("*.toml")), *(client.profile_file for client in CLIENTS)]
    by_name: dict[str, Profile] = {}
    for profile in map(load_profile, files):
        by_name.setdefault(profile.name, profile)
    return tuple(by_name.values())
