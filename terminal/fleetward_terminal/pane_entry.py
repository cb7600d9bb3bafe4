"""The script that a new pane runs first. It reads a launch file and execs the agent."""

import json
import os
import signal
import sys
from pathlib import Path

# These describe the pane, not the terminal that `fleetward run` was typed in.
_OF_THE_PANE = (
    "TERM",
    "TERM_PROGRAM",
    "TERM_PROGRAM_VERSION",
    "TMUX",
    "TMUX_PANE",
    "COLUMNS",
    "LINES",
)


def main(plan_file: Path) -> None:
    plan = json.loads(plan_file.read_text())
    plan_file.unlink()
    environment = {k: v for k, v in plan["environment"].items() if k not in _OF_THE_PANE}
    environment |= {key: os.environ[key] for key in _OF_THE_PANE if key in os.environ}
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.chdir(plan["folder"])
        os.execvpe(plan["command"][0], plan["command"], environment)
    except OSError as error:
        sys.exit(f"fleetward: cannot start {plan['command'][0]}: {error.strerror}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
