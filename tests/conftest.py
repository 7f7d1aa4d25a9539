import os
import uuid
from contextlib import closing

import pytest
from hypothesis import HealthCheck, settings

from tallytree_service.engine import Engine
from tallytree_service.settings import ServiceSettings
from tests.support.processes import Service

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")

for variable in [name for name in os.environ if name.startswith("TALLYTREE_")]:
    del os.environ[variable]


@pytest.fixture
def engine(tmp_path):
    with closing(Engine(ServiceSettings(data_dir=tmp_path / "store"), durable=False)) as engine:
        yield engine


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    """One real service for all tests that need no options. They keep apart by their datasets' names."""
    with Service(tmp_path_factory.mktemp("service")) as service:
        yield service


@pytest.fixture
def http(service):
    with service.http() as client:
        yield client


@pytest.fixture
def name():
    """A dataset name that no other test uses."""
    return f"t{uuid.uuid4().hex[:12]}"


def pytest_make_parametrize_id(val, argname):
    """Bytes make unreadable names for tests, and a gzip's hold the time, on which parallel workers disagree."""
    return argname if isinstance(val, bytes) else None
