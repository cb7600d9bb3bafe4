"""Starts other OTLP servers for the ingest benchmark, on SQLite and with no usage reporting."""

import os
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

import psutil

PEERS = {
    "mlflow": (
        "mlflow server --host 127.0.0.1 --port {port} --workers 1 --backend-store-uri {store}",
        {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
    ),
    "phoenix": (
        "phoenix serve",
        {
            "PHOENIX_HOST": "127.0.0.1",
            "PHOENIX_PORT": "{port}",
            "PHOENIX_GRPC_PORT": "{spare_port}",
            "PHOENIX_SQL_DATABASE_URL": "{store}",
            "PHOENIX_TELEMETRY_ENABLED": "false",
            "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
        },
    ),
}


@contextmanager
def served(name: str, venv: Path) -> Iterator[tuple[int, psutil.Process, Callable[[], int]]]:
    """Yields its port, its process, and a count of the spans that it has committed."""
    command, variables = PEERS[name]
    with tempfile.TemporaryDirectory() as scratch:
        file, port = f"{scratch}/peer.db", _free_port()
        values = {"port": port, "spare_port": _free_port(), "store": f"sqlite:///{file}"}
        environment = {key: value.format(**values) for key, value in variables.items()}
        environment |= {"HOME": scratch, "PATH": f"{venv}/bin:{os.defpath}", "DO_NOT_TRACK": "true"}

        def stored() -> int:
            with closing(sqlite3.connect(file, timeout=60)) as connection:
                return int(connection.execute("SELECT count(*) FROM spans").fetchone()[0])

        quiet = subprocess.DEVNULL
        words = command.format(**values).split()
        server = psutil.Popen(words, env=environment, cwd=scratch, stdout=quiet, stderr=quiet)
        try:
            while not _answers(port):
                if server.poll() is not None:
                    sys.exit(f"{name} did not start")
                time.sleep(1)
            yield port, server, stored
        finally:
            with suppress(psutil.NoSuchProcess):
                for process in (*server.children(recursive=True), server):
                    process.kill()


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def _answers(port: int) -> bool:
    with suppress(OSError), closing(HTTPConnection("127.0.0.1", port, timeout=5)) as connection:
        connection.request("GET", "/")
        return connection.getresponse().status < 500
    return False
