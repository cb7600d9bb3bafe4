"""Starts an agent in tmux with the registered clients' profiles, as `fleetward run` does."""

from fleetward_collector.clients import profiles
from fleetward_terminal import launch as terminal


def launch(*arguments, **options):
    return terminal.launch(*arguments, **options, profiles=profiles())
