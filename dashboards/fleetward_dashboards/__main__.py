"""Serves the dashboard on a loopback port, until standard input ends."""

import os
import sys
import threading
from importlib import import_module
from pathlib import Path

from fleetward_core.client import LOOPBACK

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
    # Else it sweeps all of its memory after each refresh, even of the status bar alone.
    "--runner.postScriptGC=false",
    # Its own accent is red, which here means trouble.
    "--theme.light.primaryColor=#2563eb",
    "--theme.dark.primaryColor=#3b82f6",
    "--theme.baseFontSize=15",
)


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


def main(port: str, *history_port: str) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    for slow in ("altair", "pandas"):  # now, so that the first visitor does not wait for them
        import_module(slow)
    from streamlit.web import cli

    script = str(Path(__file__).with_name("app.py"))
    cli.main(["run", script, f"--server.port={port}", *_OPTIONS, "--", *history_port])


if __name__ == "__main__":
    main(*sys.argv[1:])
