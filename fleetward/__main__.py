"""The `fleetward` command."""

import gc
import sys


def main() -> None:
    # An agent waits for each hook, so that loads nothing that it can do without.
    if sys.argv[1:2] == ["hook"] and not {"-h", "--help"} & set(sys.argv):
        from fleetward import hook

        hook.main()
        return

    # Records come by the thousand and hold no cycles. At Python's default, looking for some
    # takes an eighth of ingest and of start-up.
    gc.set_threshold(100_000)
    from fleetward import interrupts

    interrupts.install()
    try:
        from fleetward.cli.failures import run

        sys.exit(run())
    except (KeyboardInterrupt, Exception):
        if not interrupts.was_pressed():
            raise
        sys.exit(interrupts.EXIT_STATUS)


if __name__ == "__main__":
    main()
