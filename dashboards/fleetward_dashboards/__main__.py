"""Serves the dashboard on an inherited socket, until nobody uses it or standard input is closed.

usage: python -m fleetward_dashboards DESCRIPTOR IDLE_SECONDS [HISTORY_PORT]
"""

import os
import socket
import sys
import threading
import time
from pathlib import Path
from urllib.parse import urlsplit

import streamlit as st
import uvicorn
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send
from streamlit.web.bootstrap import load_config_options

from fleetward_core.client import LOOPBACK
from fleetward_core.urls import DASHBOARD_URL_VARIABLE

# Streamlit's own defaults report usage, and answer to any host name.
_OPTIONS = {
    "server.address": LOOPBACK,
    "browser.serverAddress": LOOPBACK,
    "browser.gatherUsageStats": False,
    "server.headless": True,
    "server.fileWatcherType": "none",
    "server.baseUrlPath": "",
    "server.enableCORS": True,
    "server.enableXsrfProtection": True,
    "client.toolbarMode": "viewer",
    "client.showErrorDetails": "type",
    "client.showErrorLinks": False,
    "runner.magicEnabled": False,
    # Otherwise a full garbage collection follows every refresh, even of the status bar alone.
    "runner.postScriptGC": False,
    # Streamlit's accent colour is red, which these pages keep for faults.
    "theme.light.primaryColor": "#2563eb",
    "theme.dark.primaryColor": "#3b82f6",
    "theme.baseFontSize": 15,
}


class _Visitors:
    """Counts the open pages. Each keeps a WebSocket open."""

    def __init__(self, app: ASGIApp, hosts: list[str]) -> None:
        self._hosts = hosts
        self._app, self._open, self._left_at = app, 0, time.monotonic()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "websocket":
            return await self._app(scope, receive, send)
        # Streamlit would ask a public service for this machine's address before it refused.
        origin = Headers(scope=scope).get("origin")
        if origin is not None and urlsplit(origin).hostname not in self._hosts:
            return await send({"type": "websocket.close"})
        self._open += 1
        try:
            await self._app(scope, receive, send)
        finally:
            self._left_at = time.monotonic()
            self._open -= 1

    def exit_when_gone_for(self, idle_s: float) -> None:
        while self._open or time.monotonic() - self._left_at < idle_s:
            time.sleep(idle_s / 10)
        os._exit(0)


def _exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


def _host_options() -> dict[str, list[str]]:
    """A proxy may pass on its own Host header or ours, and the Origin is always its own."""
    hosts = [LOOPBACK, "localhost"]
    if not (url := os.environ.get(DASHBOARD_URL_VARIABLE)):
        return {"server.allowedHosts": hosts}
    return {
        "server.allowedHosts": [*hosts, str(urlsplit(url).hostname)],
        "server.corsAllowedOrigins": [url],
    }


def main() -> None:
    # What remains of the arguments is for the pages.
    listener, idle_s = socket.socket(fileno=int(sys.argv.pop(1))), float(sys.argv.pop(1))
    hosts = _host_options()
    load_config_options({**_OPTIONS, **hosts, "server.port": listener.getsockname()[1]})
    app = _Visitors(st.App(Path(__file__).with_name("app.py")), hosts["server.allowedHosts"])
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    threading.Thread(target=app.exit_when_gone_for, args=(idle_s,), daemon=True).start()
    uvicorn.Server(uvicorn.Config(app, access_log=False, use_colors=False)).run([listener])


if __name__ == "__main__":
    main()
