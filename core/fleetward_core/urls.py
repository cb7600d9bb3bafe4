"""Checks the addresses that users give."""

import re
from urllib.parse import urlsplit

# The variable of the setting `dashboard_url`, by which the dashboard's process is given it.
DASHBOARD_URL_VARIABLE = "FLEETWARD_DASHBOARD_URL"


def is_base_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        reachable = url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False
    extras = re.search(r"[^!-~]|[@?#]|/v1/(traces|logs|metrics)/?$", text)
    return reachable and not extras
