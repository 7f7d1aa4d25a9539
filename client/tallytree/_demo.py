"""A synthetic table of customers, with segments planted in it for a tree to find."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tallytree_schemas.errors import InvalidRequest

_SHARES = {
    "region": {"north": 0.22, "south": 0.26, "east": 0.18, "west": 0.2, "central": 0.14},
    "plan": {"basic": 0.5, "plus": 0.32, "premium": 0.18},
    "contract": {"monthly": 0.45, "annual": 0.33, "two_year": 0.22},
    "payment": {"card": 0.4, "debit": 0.3, "invoice": 0.18, "wallet": 0.12},
    "channel": {"web": 0.45, "store": 0.25, "phone": 0.14, "partner": 0.16},
    "device": {"android": 0.42, "ios": 0.36, "desktop": 0.22},
}


def demo_table(rows: int = 100_000, seed: int = 4) -> pl.DataFrame:
    """Synthetic customers of a subscription, and whether each has `churned`.

    Those on a monthly contract leave most: above all after three support calls, or when they came through a partner.
    On an annual contract it is the unsatisfied who leave, and on a two-year one, those who pay by invoice.
    `monthly_spend` follows the plan and the contract. Age, region, device and tenure are noise.
    With the default rows and seed the tree holds just these segments; most seeds add a chance split or two.
    """
    if rows < 1 or seed < 0:
        raise InvalidRequest("The demo table needs at least one row, and a seed that is not negative.")
    random = np.random.default_rng(seed)
    frame = pl.DataFrame(
        {
            "customer_id": "C" + pl.int_range(1, rows + 1, eager=True).cast(pl.String).str.zfill(7),
            "age": (18 + 68 * random.beta(2, 3, rows)).astype(np.int64),
            **{name: _draw(shares, rows, random) for name, shares in _SHARES.items()},
            "tenure_months": (97 * random.beta(1, 2, rows)).astype(np.int64),
            "support_calls": random.poisson(1.3, rows).clip(max=6),
            "satisfaction": _draw({1: 0.07, 2: 0.11, 3: 0.24, 4: 0.3, 5: 0.2, None: 0.08}, rows, random),
        }
    )
    return frame.with_columns(
        monthly_spend=(_usual_spend(frame) * random.lognormal(0, 0.15, rows)).round(2),
        weight=random.lognormal(-0.045, 0.3, rows).round(3),
        churned=pl.Series(["no", "yes"]).gather((random.random(rows) < _churn_rate(frame)).astype(np.int64)),
    )


def _draw(shares: dict[str, float] | dict[int | None, float], rows: int, random: np.random.Generator) -> pl.Series:
    return pl.Series(list(shares)).gather(random.choice(len(shares), rows, p=list(shares.values())))


def _usual_spend(frame: pl.DataFrame) -> NDArray[np.float64]:
    price = frame["plan"].replace_strict({"basic": 20.0, "plus": 38.0, "premium": 70.0})
    return (price * frame["contract"].replace_strict({"monthly": 1.0, "annual": 0.9, "two_year": 0.8})).to_numpy()


def _churn_rate(frame: pl.DataFrame) -> NDArray[np.float64]:
    monthly, annual = pl.col("contract") == "monthly", pl.col("contract") == "annual"
    unsatisfied = pl.col("satisfaction") <= 2
    rate = (
        pl.when(monthly & (pl.col("support_calls") >= 3))
        .then(pl.when(pl.col("plan") == "premium").then(0.86).otherwise(0.66))
        .when(monthly)
        .then(pl.when(pl.col("channel") == "partner").then(0.55).otherwise(0.2))
        .when(annual)
        .then(pl.when(unsatisfied).then(0.32).otherwise(0.07))
        .otherwise(pl.when(pl.col("payment") == "invoice").then(0.13).otherwise(0.02))
    )
    return frame.select(rate).to_series().to_numpy()
