"""Prices and windows from the catalogue that genai-prices ships. It is never updated over the network."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Context, Decimal, localcontext
from operator import mul
from typing import TYPE_CHECKING

from .resolution import Endpoint, Target
from .table import PROVIDERS
from .wire.draft import Counts

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

# The user's own code may have made decimals coarse.
_PRECISE = Context(prec=28)
_KEPT_FOR_OUTPUT = 128_000


def input_limit(model: str, window: int | None) -> int | None:
    """From GPT-5 on, OpenAI keeps part of the window that it lists for output, however short the reply."""
    is_shared = window and window >= 400_000 and re.search(r"(^|[/.])gpt-[5-9]", model)
    return window - _KEPT_FOR_OUTPUT if window and is_shared else window


@dataclass(frozen=True)
class CatalogEntry:
    model: ModelInfo
    _rates: dict[tuple[int, int], _Rates] = field(default_factory=dict, repr=False, compare=False)

    @property
    def window(self) -> int | None:
        return input_limit(self.model.id, self.model.context_window)

    def cost(self, counts: Counts) -> float | None:
        """The catalogue is slow to price a request, so it is asked once for the rates of each tier."""
        prices = self.model.get_prices(datetime.now(UTC))
        starts = (tier.start for price in vars(prices).values() for tier in getattr(price, "tiers", ()))
        least = 1 + max((start for start in starts if start < counts.input), default=0)
        try:
            if counts.input < max(1, counts.cache_read + counts.cache_write):
                return float(_price(prices, counts))
            with localcontext(_PRECISE):
                if (tier := (id(prices), least)) not in self._rates:
                    self._rates[tier] = _Rates(prices, least)
                return float(self._rates[tier].price(counts))
        except ValueError:
            return None  # The server's counts don't add up.


class _Rates:
    """What one more token of each kind adds, in the tier that begins at `least` tokens of input."""

    def __init__(self, prices: ModelPrice, least: int) -> None:
        self._least, self._base = least, _price(prices, Counts(least, 0))
        steps = (Counts(least + 1, 0), Counts(least, 1), Counts(least, 0, 1), Counts(least, 0, 0, 1))
        self._each = [_price(prices, step) - self._base for step in steps]

    def price(self, counts: Counts) -> Decimal:
        more = (counts.input - self._least, counts.output, counts.cache_read, counts.cache_write)
        return sum(map(mul, self._each, more), self._base)


def _price(prices: ModelPrice, counts: Counts) -> Decimal:
    from genai_prices import Usage

    usage = Usage(
        input_tokens=counts.input,
        output_tokens=counts.output,
        cache_read_tokens=counts.cache_read,
        cache_write_tokens=counts.cache_write,
    )
    return prices.calc_price(usage)["total_price"]


def find_listing(target: Target, endpoint: Endpoint) -> CatalogEntry | None:
    """Slow the first time, so a server on this machine is only looked up for a hosted model's name."""
    places: list[tuple[str | None, str | None]] = []
    if target.provider.catalog:
        places.append((target.provider.catalog, None))
    elif not target.prefixed:
        if not endpoint.loopback:
            places.append((None, str(endpoint)))
        rows = (row for row in PROVIDERS.values() if row.families and re.match(row.families, target.model))
        places += [(row.catalog, None) for row in rows]
    for catalog, url in places:
        from genai_prices.data_snapshot import get_snapshot

        with suppress(LookupError):
            name = target.model.removeprefix("models/")
            return CatalogEntry(get_snapshot().find_provider_model(name, None, catalog, url)[1])
    return None
