"""Derives the tokens of instances, patterns of names and hosts from the home folder's token."""

import hmac
import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase

from fleetward_core.errors import FleetwardError

# Holds the percent-encoded instance name, in an API request that uses that instance's token.
INSTANCE_HEADER = "Fleetward-Instance"
# The only API routes that accept an instance's token.
OWN_ROUTES = "/api/v1/own/"

# What the SDK reads to reach a daemon with which it shares no folder. They are not settings.
URL_VARIABLE = "FLEETWARD_URL"
TOKEN_VARIABLE = "FLEETWARD_TOKEN"
CA_FILE_VARIABLE = "FLEETWARD_CA_FILE"
SDK_VARIABLES = (URL_VARIABLE, TOKEN_VARIABLE, CA_FILE_VARIABLE)

_PATTERN_TOKEN = re.compile(r"pattern\.([\w-]{1,1100})\.[0-9a-f]{64}", re.ASCII)


class OutOfScopeError(FleetwardError):
    """A valid token was used for an instance that it does not open."""


@dataclass(frozen=True)
class TokenScope:
    """The instances that a worker's token opens: one name, or those that match a glob."""

    name: str
    is_pattern: bool = False

    @classmethod
    def claimed(cls, token: str, instance: str | None) -> "TokenScope | None":
        """The pattern that the token states, else the instance. Compare `token` to trust it."""
        if stated := _PATTERN_TOKEN.fullmatch(token):
            with suppress(ValueError):
                return cls(urlsafe_b64decode(f"{stated[1]}==").decode(), is_pattern=True)
        return None if instance is None else cls(instance)

    def token(self, secret: str) -> str:
        return (pattern_token if self.is_pattern else instance_token)(secret, self.name)

    def covers(self, instance: str) -> bool:
        return fnmatchcase(instance, self.name) if self.is_pattern else instance == self.name

    def refusal(self, instance: object) -> OutOfScopeError:
        return OutOfScopeError(
            f"this token is for {self.name!r}, and cannot speak for {instance!r}"
        )


def instance_token(secret: str, instance: str) -> str:
    """Returns a token that is valid for this instance only, and does not reveal the secret."""
    return hmac.new(secret.encode(), f"bind {instance}".encode(), "sha256").hexdigest()


def pattern_token(secret: str, pattern: str) -> str:
    """Returns a token for the instances that match a glob. It states the glob, and signs it."""
    signature = hmac.new(secret.encode(), f"match {pattern}".encode(), "sha256").hexdigest()
    return f"pattern.{urlsafe_b64encode(pattern.encode()).decode().rstrip('=')}.{signature}"


def host_token(secret: str, host: str) -> str:
    """Returns a child daemon's token, which never equals an instance's token."""
    return hmac.new(secret.encode(), f"host {host}".encode(), "sha256").hexdigest()
