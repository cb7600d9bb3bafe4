"""Two network namespaces with a cable between them, which stand for two hosts."""

import os
import secrets
import shutil
import subprocess
from contextlib import ExitStack, contextmanager

import pytest

ADDRESSES = ("192.0.2.1", "192.0.2.2")


def _ip(arguments):
    subprocess.run(["ip", *arguments.split()], check=True)


@contextmanager
def two_hosts():
    """Yields, for each of `ADDRESSES`, the words that run a command on that host."""
    if shutil.which("ip") is None or os.geteuid() != 0:
        pytest.skip("network namespaces need iproute2 and root")
    names = [f"fleetward-{secrets.token_hex(4)}" for _ in ADDRESSES]
    with ExitStack() as stack:
        for name in names:
            _ip(f"netns add {name}")
            stack.callback(_ip, f"netns delete {name}")
        _ip(f"-n {names[0]} link add cable type veth peer name cable netns {names[1]}")
        for name, address in zip(names, ADDRESSES, strict=True):
            _ip(f"-n {name} address add {address}/24 dev cable")
            _ip(f"-n {name} link set cable up")
            _ip(f"-n {name} link set lo up")
        yield [["ip", "netns", "exec", name] for name in names]
