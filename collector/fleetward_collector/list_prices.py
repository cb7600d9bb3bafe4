"""Looks a model up in the price list that genai-prices bundles. Nothing is fetched.

The library's own `calc_price` validates its data at every call, which is too slow for ingest.
"""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, TieredPrices

# What follows a model's name without changing its price.
_EDITION = re.compile(
    r"(?:[-@](?:\d{8}|\d{4}-\d\d-\d\d|latest|preview|codex|v\d(?::\d)?)|\[\w+\])+$"
)
_SLOT_S = 900  # prices change at midnight UTC, or for off-peak hours at a quarter of an hour
_LATEST_S = 1e10  # a sender's clock can be beyond the years that a datetime holds
_KEYS = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok", "cache_write_1h_mtok")


@dataclass(frozen=True, slots=True)
class Rates:
    """US dollars for a million tokens, in a call with more than `above` input tokens."""

    above: int
    input: float
    output: float
    cached: float
    cache_write: float
    cache_write_1h: float

    @classmethod
    def of(cls, above: int, *prices: float | None) -> "Rates":
        """Takes the prices in the order of the fields. A missing cache price is the plain one."""
        plain, output, cached, write, write_1h = prices
        plain = plain or 0.0
        cached, write = (plain if price is None else price for price in (cached, write))
        write_1h = write if write_1h is None else write_1h
        return cls(above, plain, output or 0.0, cached, write, write_1h)


@lru_cache(maxsize=256)
def spellings(model: str) -> tuple[str, ...]:
    """The name as it is, without its provider, and without its edition too."""
    name = model.lower()
    bare = name.rpartition("/")[2].rpartition("anthropic.")[2]
    return name, bare, _EDITION.sub("", bare)


def context_window(model: str) -> int | None:
    return listed.context_window if (listed := _find(model)) else None


def list_rates(model: str, at: float) -> tuple[Rates, ...]:
    """The rates at that time, those for the longest input first. Empty for an unlisted model."""
    return _rates_in_slot(model, min(max(at, 0), _LATEST_S) // _SLOT_S)


@lru_cache(maxsize=1024)
def _rates_in_slot(model: str, slot: float) -> tuple[Rates, ...]:
    if (listed := _find(model)) is None:
        return ()
    current = listed.get_prices(datetime.fromtimestamp(slot * _SLOT_S, UTC))
    prices = [getattr(current, key) for key in _KEYS]
    if not any(prices) and any(vars(current).values()):
        return ()  # it is not free, but is not priced by the token
    starts = {tier.start for price in prices for tier in getattr(price, "tiers", ())}
    return tuple(
        Rates.of(start, *(_price_above(price, start) for price in prices))
        for start in sorted({-1, *starts}, reverse=True)
    )


def _price_above(price: "Decimal | TieredPrices | None", tokens: int) -> float | None:
    if price is None or isinstance(price, Decimal):
        return None if price is None else float(price)
    reached = (tier.price for tier in reversed(price.tiers) if tier.start <= tokens)
    return float(next(reached, price.base))


@lru_cache(maxsize=256)
def _find(model: str) -> "ModelInfo | None":
    """Prefers the provider that the name begins with, as in LiteLLM's, to the model's maker."""
    from genai_prices.data import providers  # slow to import
    from genai_prices.data_snapshot import find_provider_by_id

    name, bare, plain = spellings(model)
    prefix, _, rest = name.partition("/")
    searches = [(find_provider_by_id(providers, prefix), rest)] if rest else []
    for spelling in (bare, plain, f"{plain}-preview"):
        makers = (p for p in providers if p.model_match and p.model_match.is_match(spelling))
        searches.append((next(makers, None), spelling))
    if rest:  # MAKER/MODEL is how OpenRouter names them
        searches.append((find_provider_by_id(providers, "openrouter"), name))
    found = (p.find_model(spelling, all_providers=providers) for p, spelling in searches if p)
    return next(filter(None, found), None)
