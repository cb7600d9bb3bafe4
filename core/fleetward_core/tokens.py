"""Derives per-instance and per-host tokens from the home folder's token."""

import hmac

# Holds the percent-encoded instance name, in an API request that uses that instance's token.
INSTANCE_HEADER = "Fleetward-Instance"
# The only API routes that accept an instance's token.
OWN_ROUTES = "/api/v1/own/"


def instance_token(secret: str, instance: str) -> str:
    """Returns a token that is valid for this instance only, and does not reveal the secret."""
    return hmac.new(secret.encode(), f"bind {instance}".encode(), "sha256").hexdigest()


def host_token(secret: str, host: str) -> str:
    """Returns a child daemon's token, which never equals an instance's token."""
    return hmac.new(secret.encode(), f"host {host}".encode(), "sha256").hexdigest()
