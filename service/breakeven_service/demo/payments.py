"""A made-up, seeded stream of card payments, in which most fraud shows only against what came before."""

from __future__ import annotations

from datetime import datetime

import numpy as np

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven._base.durations import SECONDS_PER_DAY
from breakeven._base.lazy_imports import pl

_PAYMENTS_PER_CARD_AND_DAY = 0.6
_CARDS_PER_SHOP = 4
_THEFTS_PER_CARD_AND_DAY = 0.002
_MEAN_SECONDS_IN_A_SPREE = 1200  # between a thief's payments
_BREACHES_PER_SHOP_AND_DAY = 0.002
_BREACH_DAYS = 14
_FRAUD_SHARE_IN_A_BREACH = 0.6


def make_payments(*, start: datetime, days: int, cards: int, seed: int = 0) -> pl.DataFrame:
    """Payments in time order: `payment_id`, `time`, `card`, `shop`, `amount` and `fraud`.

    Each card has its own usual amount. A stolen card makes a few larger payments within hours, and for two weeks after
    a shop is breached, most payments there are fraud.
    """
    rng = np.random.default_rng(seed)
    ordinary_count = round(_PAYMENTS_PER_CARD_AND_DAY * cards * days)
    theft_seconds, stolen_cards = _draw_sprees(rng, days, cards)
    seconds = np.append(rng.uniform(0, days * SECONDS_PER_DAY, ordinary_count), theft_seconds)
    card = np.append(rng.integers(cards, size=ordinary_count), stolen_cards)
    is_theft = np.arange(len(card)) >= ordinary_count

    shops = cards // _CARDS_PER_SHOP
    shop = rng.integers(shops, size=len(card))
    usual_amounts = rng.lognormal(np.log(40), 0.7, cards)
    amount = usual_amounts[card] * rng.lognormal(0, 0.4, len(card)) * np.where(is_theft, 3, 1)
    is_breached = _draw_breaches(rng, seconds / SECONDS_PER_DAY, shop, days, shops)
    is_fraud = is_theft | (is_breached & (rng.random(len(card)) < _FRAUD_SHARE_IN_A_BREACH))

    payments = pl.DataFrame({"seconds": seconds, "card": card, "shop": shop, "amount": amount, "fraud": is_fraud})
    payments = payments.filter(pl.col("seconds") < days * SECONDS_PER_DAY).sort("seconds").with_row_index("number")
    return payments.select(
        payment_id=pl.format("p{}", "number"),
        time=pl.lit(start) + pl.duration(seconds=pl.col("seconds").cast(pl.Int64)),
        card=pl.format("c{}", "card"),
        shop=pl.format("s{}", "shop"),
        amount=pl.col("amount").round(2),
        fraud=pl.col("fraud").cast(pl.Int8),
    )


def _draw_sprees(rng: np.random.Generator, days: int, cards: int) -> tuple[list[float], list[int]]:
    """The time in seconds, and the card, of each payment by a thief."""
    seconds: list[float] = []
    stolen_cards: list[int] = []
    for card in rng.integers(cards, size=round(_THEFTS_PER_CARD_AND_DAY * cards * days)).tolist():
        gaps = rng.exponential(_MEAN_SECONDS_IN_A_SPREE, size=rng.integers(3, 8))
        seconds.extend(rng.uniform(0, days * SECONDS_PER_DAY) + np.cumsum(gaps))
        stolen_cards.extend([card] * len(gaps))
    return seconds, stolen_cards


def _draw_breaches(rng: np.random.Generator, day: Floats, shop: Ints, days: int, shops: int) -> Flags:
    """Whether each payment's shop is breached on its day. Breaches start at even intervals."""
    is_breached = np.zeros(len(day), bool)
    breaches = round(_BREACHES_PER_SHOP_AND_DAY * shops * (days + _BREACH_DAYS))
    for first_day in np.linspace(-_BREACH_DAYS, days, breaches):
        is_breached |= (shop == rng.integers(shops)) & (day >= first_day) & (day < first_day + _BREACH_DAYS)
    return is_breached
