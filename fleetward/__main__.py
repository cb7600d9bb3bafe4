"""The `fleetward` command."""

import sys

from fleetward_core.errors import FleetwardError
from fleetward_core.text import inert


def main() -> None:
    from fleetward.cli import app

    try:
        app(prog_name="fleetward")
    except FleetwardError as error:
        sys.exit(f"fleetward: {inert(str(error))}")


if __name__ == "__main__":
    main()
