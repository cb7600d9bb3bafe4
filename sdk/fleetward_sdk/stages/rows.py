"""Converts stages' health and history to JSON rows, for the CLI and the API."""

import time
from dataclasses import asdict
from datetime import datetime

from fleetward_core.client import Row
from fleetward_core.home import Home
from fleetward_core.text import iso_time
from fleetward_sdk.stages import history


def health_rows(home: Home, pipeline: str | None = None) -> list[Row]:
    interruptions = history.interruptions(home, pipeline)
    return [
        _row(each) | {"interruptions": interruptions[each.pipeline, each.stage]}
        for each in history.health(home, time.time(), pipeline)
    ]


def transition_rows(home: Home, pipeline: str | None = None) -> list[Row]:
    return [_row(each) for each in history.transitions(home, pipeline)]


def _row(record: history.StageHealth | history.StageTransition) -> Row:
    return {
        key: iso_time(value.timestamp()) if isinstance(value, datetime) else value
        for key, value in asdict(record).items()
    }
