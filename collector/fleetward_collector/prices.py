"""Estimates the cost of a model call for which the client gives none."""

import tomllib
from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError

from fleetward_collector.list_prices import Rates, context_window, list_rates, spellings
from fleetward_core.errors import FleetwardError
from fleetward_core.events import TelemetryEvent
from fleetward_core.files import read_text
from fleetward_core.home import Home
from fleetward_core.settings import Section

_Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Price(Section):
    """US dollars for a million tokens."""

    input: _Dollars
    output: _Dollars
    cached: _Dollars | None = None
    cache_write: _Dollars | None = None
    cache_write_1h: _Dollars | None = None


_TABLE = TypeAdapter(dict[str, Price])


class Prices:
    """The price of each model: from the user's own prices.toml, or else its list price."""

    def __init__(self, home: Home) -> None:
        self._own = _own_prices(home)

    def complete(self, call: TelemetryEvent) -> None:
        """Fills in a model call's cost and context window, where its client gave none."""
        if call.name is None or call.input_tokens is None:
            return
        if call.amount is None:
            window = context_window(call.name) or 0
            # A longer input shows that this account has a larger window than the listed one.
            call.amount = window if window and call.input_tokens <= window else None
        if call.cost_usd is None:
            for rates in self._rates(call.name, call.occurred_at):
                if call.input_tokens > rates.above:
                    call.cost_usd, call.cost_estimated = _cost(call, rates), True
                    break

    def _rates(self, model: str, at: float) -> tuple[Rates, ...]:
        for name in spellings(model) if self._own else ():
            if name in self._own:
                return (self._own[name],)
        return list_rates(model, at)


def _cost(call: TelemetryEvent, rates: Rates) -> float:
    total = call.input_tokens or 0
    cached = min(call.cached_tokens or 0, total)
    written = min(call.cache_write_tokens or 0, total - cached)
    written_1h = min(call.cache_write_1h_tokens or 0, written)
    return (
        (total - cached - written) * rates.input
        + cached * rates.cached
        + (written - written_1h) * rates.cache_write
        + written_1h * rates.cache_write_1h
        + (call.output_tokens or 0) * rates.output
    ) / 1e6


def _own_prices(home: Home) -> dict[str, Rates]:
    file = home.prices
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
    return {
        name.lower(): Rates.of(-1, p.input, p.output, p.cached, p.cache_write, p.cache_write_1h)
        for name, p in table.items()
    }
