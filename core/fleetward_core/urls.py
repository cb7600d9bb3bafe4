"""Checks the addresses that users give."""

import re
from urllib.parse import urlsplit


def is_base_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        reachable = url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False
    extras = re.search(r"[^!-~]|[@?#]|/v1/(traces|logs|metrics)/?$", text)
    return reachable and not extras
