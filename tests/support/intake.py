"""The daemon's intake with nothing behind it, which starts in a fraction of the time.

As a program, it serves the home in the environment and prints its two ports.
"""

import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

from fleetward.config import load_settings
from fleetward.daemon.intake import open_intake, start_listeners
from fleetward.daemon.logs import log_to_terminal
from fleetward.daemon.ports import listen
from fleetward.daemon.signals import stop_request
from fleetward.startup import tune_process
from fleetward_core.home import Home
from fleetward_core.settings import Settings

LOGS_EXPORT = "/opentelemetry.proto.collector.logs.v1.LogsService/Export"


@contextmanager
def receiving(home, settings=None, clock=time.time, **given):
    settings = settings or Settings(port=0, grpc_port=0, **given)
    home.create()
    with ExitStack() as stack:
        listener = stack.enter_context(listen(settings.port, "--port"))
        intake = open_intake(stack, home, settings, clock)
        grpc_port = start_listeners(stack, home, settings, intake, listener, [], list)
        yield SimpleNamespace(port=listener.getsockname()[1], grpc_port=grpc_port, **vars(intake))


@contextmanager
def intake_process():
    command = [sys.executable, "-P", __file__]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            process.port, process.grpc_port = map(int, process.stdout.readline().split())
            yield process
        finally:
            process.kill()


def column(database, sql):
    return database.read(sql)[0].to_pylist()


if __name__ == "__main__":
    tune_process()
    stopping, found = stop_request(), Home.locate()
    log_to_terminal()
    with receiving(found, load_settings(found, port=0, grpc_port=0)) as served:
        print(served.port, served.grpc_port, flush=True)
        stopping.wait()
