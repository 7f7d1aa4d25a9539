import shutil

import duckdb
import pytest

from tests.support import databases


@pytest.fixture(scope="module", params=["duckdb", "postgres", "mysql"])
def database(request):
    """A dialect, and a function from a script to the rows that it selects."""
    if request.param == "duckdb":
        yield "duckdb", lambda script: duckdb.connect().execute(script).fetchall()
    else:
        with getattr(databases, request.param)() as run:
            yield request.param, run


@pytest.fixture(scope="module")
def pypmml():
    if not shutil.which("java"):
        pytest.skip("pypmml needs java, which is not installed")
    import pypmml

    yield pypmml
    pypmml.Model.close()
