"""Real servers for tests: on loopback alone, and with nothing that reports to anyone."""

import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress

import pytest

from fleetward_core.client import LOOPBACK
from tests.support import wait_until

S3_KEYS = {"access_key": "made-up", "secret_key": "made-up-too"}
_INHERITED = ("PATH", "PYTHONPATH", "POLARS_MAX_THREADS", "OMP_NUM_THREADS")


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def certificate(folder, address):
    """The settings of [receive] for a certificate that has signed itself."""
    if shutil.which("openssl") is None:
        pytest.skip("openssl is not installed")
    files = {"tls_cert": folder / "cert.pem", "tls_key": folder / "key.pem"}
    command = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test"
    places = ["-out", files["tls_cert"], "-keyout", files["tls_key"]]
    name = ["-addext", f"subjectAltName=IP:{address}"]
    subprocess.run([*command.split(), *name, *places], check=True, capture_output=True)
    return files


@contextmanager
def process(folder, program, *arguments, **variables):
    """It gets none of our environment, so no proxy, key or configuration of the user's."""
    if (found := shutil.which(program)) is None:
        pytest.skip(f"{program} is not installed")
    kept = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    environment = kept | {"HOME": str(folder), "TMPDIR": str(folder)} | variables
    with (
        (folder / "servers.log").open("ab") as log,
        subprocess.Popen(
            [found, *map(str, arguments)], cwd=folder, env=environment, stdout=log, stderr=log
        ) as started,
    ):
        try:
            yield started
        finally:
            started.kill()


@contextmanager
def dask_scheduler(folder):
    [port] = free_ports(1)
    with _dask(folder, "scheduler", "--port", port) as started:
        wait_until(lambda: is_listening(port))
        yield f"tcp://{LOOPBACK}:{port}", started


def dask_worker(folder, address):
    return _dask(folder, "worker", address, "--nthreads", 1, "--no-nanny")


def _dask(folder, *arguments):
    # Without an address for each, Dask listens everywhere and looks for its route to the world.
    local = ("--host", LOOPBACK, "--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0")
    return process(folder, sys.executable, "-m", "dask", *arguments, *local)


@contextmanager
def seaweedfs(folder, bucket):
    """Yields the S3 settings, and the process."""
    keys = {"accessKey": S3_KEYS["access_key"], "secretKey": S3_KEYS["secret_key"]}
    identity = {"name": "test", "credentials": [keys], "actions": ["Admin", "Read", "Write"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    parts = ("master", "volume", "filer", "s3")
    names = [f"{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    options = ports | {
        "ip": LOOPBACK,
        "ip.bind": LOOPBACK,
        "dir": ".",
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 16,
        "master.electionTimeout": "500ms",
        "master.raftHashicorp": "true",
        "volume.minFreeSpace": "64MiB",
        "volume.max": 32,
        "filer.localSocket": "filer.sock",
        "s3": "true",
        "s3.config": "s3.json",
        "s3.port.iceberg": 0,
        "s3.localSocket": "s3.sock",
    }
    capabilities = S3_KEYS | {"endpoint": f"http://{LOOPBACK}:{ports['s3.port']}"}
    with process(folder, "weed", "server", *(f"-{k}={v}" for k, v in options.items())) as started:
        wait_until(lambda: is_listening(ports["s3.port"]) and _made(bucket, capabilities))
        yield capabilities, started


def s3_client(capabilities):
    from pyarrow import fs

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        return fs.S3FileSystem(
            **S3_KEYS,
            endpoint_override=capabilities["endpoint"],
            region="us-east-1",
            allow_bucket_creation=True,
        )


def _made(bucket, capabilities):
    with suppress(OSError):
        storage = s3_client(capabilities)
        storage.create_dir(bucket)
        with storage.open_output_stream(f"{bucket}/ready") as sink:
            sink.write(b"its volumes take writes")
        return True
    return False


@contextmanager
def redis_server(folder, port):
    """Started again on the same folder, it has what it had."""
    durable = ("--appendonly", "yes", "--appendfsync", "always", "--save", "")
    with process(folder, "redis-server", "--bind", LOOPBACK, "--port", port, *durable) as started:
        wait_until(lambda: is_listening(port))
        yield started
