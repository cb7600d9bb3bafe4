"""The `fleetward hook` command: forwards a client's hook payload to the daemon.

A hook's output and exit status steer the agent, and the agent waits for it. So this prints only a
remedy that the daemon answers with, imports only light standard modules, and gives up on anything
slow.
"""
# pathlib takes longer to load than all the rest.
# ruff: noqa: PTH111, PTH123

import json
import os
import select
import socket
import sys
import time

_INPUT_WAIT_S = 1.0  # only a caller that neither writes nor closes makes us wait
_DAEMON_WAIT_S = 0.04
_RECEIPT_WAIT_S = 0.02
_MAX_PAYLOAD_BYTES = 8 * 2**20
_ANCESTORS = 8


def main(pane_only: bool = False) -> None:
    try:
        payload = _read_input()
        if payload and len(payload) <= _MAX_PAYLOAD_BYTES:
            route = f"hook?sent_at={time.time()}&pane_only={pane_only:d}"
            answer = json.loads(_post(route, json.dumps(_ancestors()).encode() + b"\n" + payload))
            if "output" in answer:
                os.write(1, json.dumps(answer["output"]).encode())
                _post("hook/receipt", json.dumps(answer["receipt"]).encode(), _RECEIPT_WAIT_S)
    except (Exception, KeyboardInterrupt):
        return


def home_folder() -> str:
    """Returns the same folder as `Home.locate`, which is too slow to import."""
    if chosen := os.environ.get("FLEETWARD_HOME"):
        return os.path.expanduser(chosen)
    usual = "~/Library/Application Support" if sys.platform == "darwin" else "~/.local/share"
    return f"{os.environ.get('XDG_DATA_HOME', '').strip() or os.path.expanduser(usual)}/fleetward"


def _read_input() -> bytes:
    """Reads all of stdin even with no daemon, as a client may treat a broken pipe as a failure."""
    parts: list[bytes] = []
    while select.select([0], [], [], _INPUT_WAIT_S)[0] and (part := os.read(0, 2**20)):
        parts.append(part)
        if part.rstrip().endswith(b"}") and not select.select([0], [], [], _DAEMON_WAIT_S)[0]:
            break
    return b"".join(parts)


def _ancestors() -> list[tuple[int, list[str] | None]]:
    """The process group and first arguments of each ancestor. Without /proc, the parent's group."""
    found: list[tuple[int, list[str] | None]] = []
    pid = os.getppid()
    try:
        while pid > 1 and len(found) < _ANCESTORS:
            words = _read(f"/proc/{pid}/cmdline").split("\0")[:4]
            parent, group = _read(f"/proc/{pid}/stat").rpartition(")")[2].split()[1:3]
            found.append((int(group), [word[:500] for word in words]))
            pid = int(parent)
    except OSError:
        pass
    return found or [(os.getpgid(os.getppid()), None)]


def _post(route: str, body: bytes, wait_s: float = _DAEMON_WAIT_S) -> bytes:
    """Returns the answer's body. Raises OSError if it is not there in time."""
    home = os.environ.get("_FLEETWARD_EXEC_HOME") or home_folder()
    address = json.loads(_read(f"{home}/daemon.json"))
    # A killed daemon leaves that file, and another program may have its port.
    os.kill(address["pid"], 0)
    head = (
        f"POST /api/v1/{route} HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\n"
        f"Authorization: Bearer {_read(f'{home}/token').strip()}\r\n"
        f"Content-Length: {len(body)}\r\n\r\n"
    )
    with socket.socket() as connection:
        connection.settimeout(wait_s)
        connection.connect(("127.0.0.1", address["port"]))
        connection.sendall(head.encode() + body)
        answer, deadline = b"", time.monotonic() + wait_s
        while not answer.endswith(b"}") and (part := connection.recv(2**16)):
            answer += part
            connection.settimeout(max(deadline - time.monotonic(), 0))
    return answer.partition(b"\r\n\r\n")[2]


def _read(path: str) -> str:
    with open(path, "rb") as file:
        return file.read().decode(errors="replace")
