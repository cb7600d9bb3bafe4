"""What Qwen Code's prompts and results mean, in its transcript and its telemetry alike."""

import re

from fleetward_collector.clients.conventions import Conventions, Timeout

CONVENTIONS = Conventions(
    automatic_prompts=("<task-notification",),
    asks_permission=True,
    timeouts={"run_shell_command": Timeout("timeout", 120)},
)

_OUTPUT = re.compile(r"Command: .*?\nDirectory: [^\n]*\nOutput: (.*)\nError: .*\nExit Code: ", re.S)


def unwrapped(result: object) -> object:
    """A command's result also repeats the command, and names a process that differs every time."""
    shell = _OUTPUT.match(str(result))
    return shell[1] if shell else result
