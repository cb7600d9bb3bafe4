"""Estimates the cost of a model call for which the client gives none."""

import re
import tomllib
from functools import lru_cache
from importlib.resources import files
from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError

from fleetward_core.errors import FleetwardError
from fleetward_core.events import TelemetryEvent
from fleetward_core.files import read_text
from fleetward_core.home import Home
from fleetward_core.settings import Section

_Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]
# What follows a model's name without changing its price.
_EDITION = re.compile(r"(?:[-@](?:\d{8}|\d{4}-\d\d-\d\d|latest|preview|codex|v\d:\d)|\[\w+\])+$")


class Price(Section):
    """US dollars for a million tokens."""

    input: _Dollars
    output: _Dollars
    cached: _Dollars | None = None


_TABLE = TypeAdapter(dict[str, Price])


class Prices:
    """The price of each model, from the shipped table and the user's own prices.toml."""

    def __init__(self, home: Home) -> None:
        shipped = (files("fleetward_collector") / "prices.toml").read_text(encoding="utf-8")
        self._prices = _TABLE.validate_python(tomllib.loads(shipped)) | _own_prices(home)

    def estimate(self, call: TelemetryEvent) -> None:
        """Sets the call's cost. An unlisted model gets none, rather than a similar model's."""
        if call.cost_usd is not None or call.name is None or call.input_tokens is None:
            return
        if price := next(filter(None, map(self._prices.get, _spellings(call.name))), None):
            cached = min(call.cached_tokens or 0, call.input_tokens)
            call.cost_estimated = True
            call.cost_usd = (
                (call.input_tokens - cached) * price.input
                + cached * (price.input if price.cached is None else price.cached)
                + (call.output_tokens or 0) * price.output
            ) / 1e6


@lru_cache(maxsize=256)
def _spellings(model: str) -> tuple[str, ...]:
    name = model.lower()
    bare = name.rpartition("/")[2].rpartition("anthropic.")[2]
    return name, bare, _EDITION.sub("", bare)


def _own_prices(home: Home) -> dict[str, Price]:
    file = home.path / "prices.toml"
    if not file.exists():
        return {}
    try:
        table = _TABLE.validate_python(tomllib.loads(read_text(file)))
    except tomllib.TOMLDecodeError as error:
        raise FleetwardError(f"{file} is not valid TOML: {error}") from error
    except ValidationError as error:
        fault = error.errors()[0]
        raise FleetwardError(
            f"{file}: {'.'.join(map(str, fault['loc']))}: {fault['msg']}; "
            'write a price as "model" = { input = 1.0, output = 5.0 }'
        ) from error
    return {name.lower(): price for name, price in table.items()}
