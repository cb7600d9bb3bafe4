"""Support for the simulated agent of `fleetward demo`, which needs only a screen profile."""

from pathlib import Path

from fleetward_collector.clients.base import Client

CLIENT = Client(name="simulated", profile_file=Path(__file__).with_name("profile.toml"))
