"""Runs the dashboard's Streamlit server on a loopback port, until standard input is closed."""

import os
import sys
import threading
from importlib import import_module
from pathlib import Path
from urllib.parse import urlsplit

from fleetward_core.client import LOOPBACK
from fleetward_core.urls import DASHBOARD_URL_VARIABLE

# Streamlit's own defaults listen on every interface and report usage.
_OPTIONS = (
    f"--server.address={LOOPBACK}",
    f"--server.allowedHosts={LOOPBACK}",
    "--server.allowedHosts=localhost",
    f"--browser.serverAddress={LOOPBACK}",
    "--browser.gatherUsageStats=false",
    "--server.headless=true",
    "--server.fileWatcherType=none",
    "--server.baseUrlPath=",
    "--server.enableCORS=true",
    "--server.enableXsrfProtection=true",
    "--client.toolbarMode=viewer",
    "--client.showErrorDetails=type",
    "--client.showErrorLinks=false",
    "--runner.magicEnabled=false",
    # Otherwise a full garbage collection follows every refresh, even of the status bar alone.
    "--runner.postScriptGC=false",
    # Streamlit's accent colour is red, which these pages keep for faults.
    "--theme.light.primaryColor=#2563eb",
    "--theme.dark.primaryColor=#3b82f6",
    "--theme.baseFontSize=15",
)


def _exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


def _proxy_options() -> list[str]:
    """A proxy may pass on its own Host header or ours, and the Origin is always its own."""
    if not (url := os.environ.get(DASHBOARD_URL_VARIABLE)):
        return []
    return [f"--server.allowedHosts={urlsplit(url).hostname}", f"--server.corsAllowedOrigins={url}"]


def main(port: str, *history_port: str) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    for slow in ("altair", "pandas"):  # imported now, so that the first visitor need not wait
        import_module(slow)
    from streamlit.web import cli

    script = str(Path(__file__).with_name("app.py"))
    cli.main(
        ["run", script, f"--server.port={port}", *_OPTIONS, *_proxy_options(), "--", *history_port]
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
