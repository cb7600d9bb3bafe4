"""The `fleetward` command."""

import sys


def main() -> None:
    # An agent waits for each hook, so that loads nothing that it can do without.
    if sys.argv[1:2] == ["hook"] and not {"-h", "--help"} & set(sys.argv):
        from fleetward import hook

        hook.main()
        return

    from fleetward.cli import app
    from fleetward_core.errors import FleetwardError
    from fleetward_core.text import inert

    try:
        app(prog_name="fleetward")
    except FleetwardError as error:
        sys.exit(f"fleetward: {inert(str(error))}")


if __name__ == "__main__":
    main()
