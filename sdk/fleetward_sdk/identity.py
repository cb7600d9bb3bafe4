"""An instance's name, and the token that proves that telemetry comes from it."""

import os
import socket
from dataclasses import dataclass, field
from urllib.parse import unquote

from fleetward_core import tokens
from fleetward_core.errors import FleetwardError
from fleetward_core.home import Home
from fleetward_core.vocabulary import BINDING_ATTRIBUTE, CLIENT_ATTRIBUTE, INSTANCE_ATTRIBUTE

_MAX_NAME_LENGTH = 200


@dataclass(frozen=True, eq=False)
class Identity:
    """An instance's name, token and further resource attributes."""

    name: str
    token: str | None = field(default=None, repr=False)  # None: the environment's, or derived
    traits: dict[str, str] = field(default_factory=dict)  # further resource attributes

    def __post_init__(self) -> None:
        check_name(self.name)

    def resource(self, home: Home) -> dict[str, str]:
        token = self.token or given_token()
        if token is None and not remote_url() and not is_inaccessible(home):
            token = tokens.instance_token(home.token(), self.name)
        return {
            "host.name": socket.gethostname(),
            **self.traits,
            INSTANCE_ATTRIBUTE: self.name,
            BINDING_ATTRIBUTE: token or "",
        }


def remote_url() -> str | None:
    return os.environ.get(tokens.URL_VARIABLE, "").strip() or None


def given_token() -> str | None:
    return os.environ.get(tokens.TOKEN_VARIABLE, "").strip() or None


def is_inaccessible(home: Home) -> bool:
    """Whether the home folder is inaccessible, as it is for a worker in a sandbox."""
    return not os.access(home.path, os.R_OK | os.W_OK)


def inherited() -> Identity | None:
    """Returns the identity that `fleetward run` put in this process's environment, if any."""
    pairs = (p.partition("=") for p in os.environ.get("OTEL_RESOURCE_ATTRIBUTES", "").split(","))
    given = {key.strip(): unquote(value.strip()) for key, _, value in pairs}
    if not (given.get(INSTANCE_ATTRIBUTE) and given.get(BINDING_ATTRIBUTE)):
        return None
    traits = {key: given[key] for key in (CLIENT_ATTRIBUTE,) if key in given}
    return Identity(given[INSTANCE_ATTRIBUTE], given[BINDING_ATTRIBUTE], traits)


def identify(name: str, token: str | None, traits: dict[str, str] | None = None) -> Identity:
    if (own := inherited()) and own.name == name:
        return Identity(name, token or own.token, traits or own.traits)
    return Identity(name, token, traits or {})


def instance_token(name: str, *, pattern: bool = False) -> str:
    """A token for the instance `name` and no other or, with `pattern`, for those that match it."""
    return tokens.TokenScope(check_name(name), pattern).token(Home.locate().token())


def check_name(name: str) -> str:
    fits = isinstance(name, str) and 0 < len(name) <= _MAX_NAME_LENGTH
    if not (fits and name.isprintable() and name == name.strip()):
        raise FleetwardError(
            f"{name!r} cannot be an instance's name: give 1 to {_MAX_NAME_LENGTH} printable "
            "characters, with no space at either end"
        )
    return name
