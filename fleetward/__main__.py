"""The `fleetward` command."""

import sys


def main() -> None:
    # An agent waits for each hook, so that loads nothing that it can do without.
    if sys.argv[1:2] == ["hook"] and not {"-h", "--help"} & set(sys.argv):
        from fleetward import hook

        hook.main()
        return

    from fleetward.cli.failures import run

    sys.exit(run())


if __name__ == "__main__":
    main()
