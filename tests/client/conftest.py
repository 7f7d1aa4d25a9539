import subprocess

import polars as pl
import pytest

import tallytree
from tests.support.processes import TALLYTREE, clean_environment


@pytest.fixture(scope="session")
def customers():
    return tallytree.demo_table(6000)


@pytest.fixture(scope="session")
def customers_csv(customers, tmp_path_factory):
    path = tmp_path_factory.mktemp("files") / "customers.csv"
    customers.write_csv(path)
    return path


@pytest.fixture(scope="session")
def customers_tree(customers):
    with tallytree.open() as client:
        return client.upload("customers", customers).train("churned")


@pytest.fixture(params=["connect", "open"])
def client(request, service, tmp_path):
    """Every test that takes this runs on both transports."""
    with tallytree.connect(service.url) if request.param == "connect" else tallytree.open(tmp_path / "store") as client:
        yield client


@pytest.fixture
def dataset(client, name, customers):
    return client.upload(name, customers)


@pytest.fixture(scope="session")
def hostile():
    """Text that would act, were it not kept as text: in a page, a terminal, Rich and a spreadsheet."""
    values = ["<script>alert(1)</script>", "\x1b[2J\x1b]0;title\x07", "[/bold][red]", "=1+1"]
    column = [value for value in values for _ in range(100)]
    answer = ["yes" if row % 100 < (5, 35, 65, 95)[row // 100] else "no" for row in range(400)]
    return pl.DataFrame({"<img src=x>\x1b[31m": column, "y": answer})


@pytest.fixture
def run(tmp_path):
    """Run the command line as a process in an empty folder, and check its exit status."""

    def run(*words, status=0, input=None, **environment):
        done = subprocess.run(
            [*TALLYTREE, *map(str, words)],
            cwd=tmp_path,
            env=clean_environment(**environment),
            input=input or "",
            capture_output=True,
            encoding="utf-8",
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stderr
        return done

    return run
