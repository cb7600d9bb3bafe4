"""Sets up the log that a serving command prints."""

import logging
import sys

from fleetward_core.text import inert


class _InertFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return inert(super().formatMessage(record))


def narrate_to_terminal() -> None:
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(_InertFormatter("%(asctime)s  %(message)s", "%H:%M:%S"))
    handler.addFilter(lambda r: r.levelno >= logging.WARNING or r.name.startswith("fleetward"))
    logging.basicConfig(level=logging.INFO, handlers=[handler])
