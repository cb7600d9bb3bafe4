"""Runs the CLI, and turns any error into a one-line message and an exit status."""

import io
import os
import sys
import traceback
from contextlib import suppress

import typer

from fleetward import interrupts
from fleetward.cli import app
from fleetward.cli.output import warn
from fleetward_core.errors import FleetwardError
from fleetward_core.home import Home
from fleetward_core.problems import cause_of
from fleetward_core.redaction import redacted


def run() -> int:
    """Returns the exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack an agent's characters
        sys.stdout.reconfigure(errors="replace")
    try:
        try:
            return int(app(prog_name="fleetward", standalone_mode=False) or 0)
        except Exception:
            if interrupts.was_pressed():
                return interrupts.EXIT_STATUS
            raise
        finally:
            _flush()
    except typer.TyperException as error:
        _print_usage_error(error)
        return error.exit_code
    except (typer.Abort, KeyboardInterrupt):
        return interrupts.EXIT_STATUS
    except FleetwardError as error:
        warn(str(error))
    except BrokenPipeError:  # the reader closed the pipe, as `head` does
        pass
    except OSError as error:
        warn(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except Exception as error:
        warn(f"a fault of fleetward's own: {cause_of(error)}; {_save_traceback()}")
    return 1


def _flush() -> None:
    """Flushes stdout now, since a write error at interpreter exit would print a noisy warning."""
    try:
        if sys.stdout:
            sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def _print_usage_error(error: typer.TyperException) -> None:
    message = error.format_message()
    if message.startswith("Usage:"):  # no arguments were given, so show the help
        print(message, file=sys.stderr)
        return
    command = getattr(getattr(error, "ctx", None), "command_path", "fleetward")
    cause = " ".join(message.split()).removesuffix(".")
    warn(cause if cause.endswith("?") else f"{cause}; see `{command} --help`")


def _save_traceback() -> str:
    home = Home.locate()
    with suppress(OSError, FleetwardError):
        home.create()
        (home.path / "last-fault.txt").write_text(
            redacted(traceback.format_exc()), errors="replace"
        )
        return f"the details are in {home.path / 'last-fault.txt'}"
    return "the details could not be saved"
