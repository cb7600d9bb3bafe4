"""A health check that reports when the daemon has run out of file descriptors."""

import errno
import os
import resource

# Near the limit, descriptors are freed and taken again all the time, and most opens still fail.
_SPARE = 8


def problems() -> list[str]:
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    try:
        is_out = 0 <= limit < len(os.listdir("/dev/fd")) + _SPARE  # noqa: PTH208
    except OSError as error:
        if error.errno == errno.ENFILE:
            return ["the system is out of file descriptors, so telemetry cannot be accepted"]
        is_out = error.errno == errno.EMFILE
    if not is_out:
        return []
    return [
        f"the daemon is out of file descriptors (its limit is {limit:,}), so it cannot accept "
        "telemetry; raise `ulimit -n`, or stop the program that holds connections to it"
    ]
