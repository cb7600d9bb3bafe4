"""The entry point of the `fleetward` command."""

import gc
import sys


def main() -> None:
    # The agent waits for each hook, so a hook skips the imports that the other commands need.
    if sys.argv[1:2] == ["hook"] and not {"-h", "--help"} & set(sys.argv):
        from fleetward import hook

        hook.main(pane_only="--pane-only" in sys.argv)
        return

    from fleetward import interrupts, startup

    startup.tune_process()
    interrupts.install()
    try:
        from fleetward.cli.error_handling import run

        sys.exit(run())
    except (KeyboardInterrupt, Exception):
        if not interrupts.was_pressed():
            raise
        sys.exit(interrupts.EXIT_STATUS)
    finally:
        gc.freeze()  # or the exit would search every library for garbage


if __name__ == "__main__":
    main()
