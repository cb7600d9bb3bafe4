"""The token of one instance, which lets its holder speak for that instance and no other."""

import hmac

# Names the instance, percent-encoded, in a request to the API that bears its token.
INSTANCE_HEADER = "Fleetward-Instance"
# The only routes of the API that such a token opens.
OWN_ROUTES = "/api/v1/own/"


def instance_token(secret: str, instance: str) -> str:
    """Reveals nothing of the secret, and is of no use for another instance."""
    return hmac.new(secret.encode(), f"bind {instance}".encode(), "sha256").hexdigest()


def host_token(secret: str, host: str) -> str:
    """The same for a child daemon. No instance's token is also a host's."""
    return hmac.new(secret.encode(), f"host {host}".encode(), "sha256").hexdigest()
