import io

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect

from tests.support.processes import Service
from tests.web.browser import PATIENCE_MS, chromium, watched_page

expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="package")
def service(tmp_path_factory):
    """Apart from the other tests' service, whose many datasets would crowd the first page."""
    with Service(tmp_path_factory.mktemp("service")) as service:
        yield service


@pytest.fixture(scope="package")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def refusals():
    """The statuses that a test provokes on purpose; it adds them here."""
    return set()


@pytest.fixture
def page(browser, service, refusals):
    with watched_page(browser, service.url, refusals) as page:
        yield page


@pytest.fixture(scope="package")
def shoppers():
    """A synthetic table: `bought` follows `plan`, then `age` among basic plans and `region` among the others."""
    random, rows = np.random.default_rng(0), 4000
    plan = random.choice(["basic", "plus"], rows, p=[0.6, 0.4])
    age = random.integers(18, 78, rows)
    region = random.choice(["north", "south", "east"], rows)
    chance = np.where(plan == "basic", np.where(age < 48, 0.05, 0.25), np.where(region == "north", 0.9, 0.5))
    return pl.DataFrame(
        {
            "plan": plan,
            "age": age,
            "region": region,
            "shop": [f"shop {number}" for number in random.integers(0, 300, rows)],
            "spend": (100 * chance + random.normal(0, 5, rows)).round(2),
            "bought": np.where(random.random(rows) < chance, "yes", "no"),
        }
    )


@pytest.fixture
def upload(http, name):
    def upload(frame, suffix=""):
        file = io.BytesIO()
        frame.write_parquet(file)
        http.put(f"/v1/datasets/{name}{suffix}", content=file.getvalue()).raise_for_status()
        return name + suffix

    return upload


@pytest.fixture
def dataset(upload, shoppers):
    return upload(shoppers)


@pytest.fixture
def grow(http, dataset):
    """Trains through the API, and gives the tree."""

    def grow(**settings):
        request = {"dataset": dataset, "target": "bought", "predictors": ["plan", "age", "region"]} | settings
        training = http.post("/v1/trainings", params={"wait": 180}, json=request).raise_for_status().json()
        return http.get(f"/v1/trees/{training['id']}").raise_for_status().json()

    return grow
