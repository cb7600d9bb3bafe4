"""Serves the dashboard on a loopback port, until standard input ends."""

import os
import sys
import threading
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
)


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


def main(port: str) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    from streamlit.web import cli

    cli.main(["run", str(Path(__file__).with_name("page.py")), f"--server.port={port}", *_OPTIONS])


if __name__ == "__main__":
    main(sys.argv[1])
