"""No test builds the image. These check the Compose file, and run its commands as plain processes."""

import json
import re
import shutil
import subprocess
from contextlib import ExitStack

import pytest

import tallytree
from tests.support.processes import TALLYTREE, Process, Redis, Service, clean_environment, wait_until
from tests.support.shared import ROOT

SECRETS = {"TALLYTREE_API_KEY": "key-of-this-test", "REDIS_PASSWORD": "password0of0this0test"}
DOCKERFILE = (ROOT / "Dockerfile").read_text()


def compose_config(**secrets):
    environment = {name: value for name, value in clean_environment().items() if name not in SECRETS} | secrets
    for program in (["docker", "compose"], ["docker-compose"]):
        if shutil.which(program[0]) and subprocess.run([*program, "version"], capture_output=True).returncode == 0:
            command = [*program, "--env-file", "/dev/null", "config", "--format", "json"]
            return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    pytest.skip("Docker Compose is not installed")


@pytest.fixture(scope="module")
def services():
    return json.loads(compose_config(**SECRETS).stdout)["services"]


@pytest.mark.parametrize("absent", SECRETS)
def test_no_secret_has_a_default(absent):
    run = compose_config(**{name: value for name, value in SECRETS.items() if name != absent})
    assert run.returncode != 0
    assert absent in run.stderr


def test_only_the_service_is_published_and_only_on_loopback(services):
    published = {name: [port["host_ip"] for port in each.get("ports", [])] for name, each in services.items()}
    assert published == {"service": ["127.0.0.1"], "worker": [], "redis": []}


def test_the_image_compiles_its_kernels_and_serves_as_a_plain_user():
    assert re.findall(r"^USER (.*)", DOCKERFILE, re.MULTILINE) == ["tallytree"]
    assert "tallytree_service.warm_up" in DOCKERFILE.split("\nUSER ")[1]


def test_the_commands_make_a_working_cluster(services, tmp_path):
    password = services["redis"]["command"][services["redis"]["command"].index("--requirepass") + 1]
    with ExitStack() as stack:
        redis = stack.enter_context(Redis(password=password))

        def environment(name):
            """As in the container, but for Redis's address and the volume's place."""
            variables = services[name]["environment"] | {"TALLYTREE_DATA_DIR": str(tmp_path)}
            return {key: text.replace("redis:6379", f"127.0.0.1:{redis.port}") for key, text in variables.items()}

        _, verb, *options = services["service"]["command"]
        assert verb == "serve"
        # Inside a container, 0.0.0.0 is its own network. Here it would be this machine's.
        options = [word.replace("0.0.0.0", "127.0.0.1") for word in options]
        service = stack.enter_context(Service(tmp_path, *options, **environment("service")))
        for _ in range(replicas := services["worker"]["deploy"]["replicas"]):
            stack.enter_context(Process(TALLYTREE + services["worker"]["command"][1:], **environment("worker")))

        [health_check] = re.findall(r"^ +CMD (\[.*\])", DOCKERFILE, re.MULTILINE)
        probe = [TALLYTREE[0], *json.loads(health_check)[1:]]
        subprocess.run(probe, env=clean_environment(TALLYTREE_PORT=str(service.port)), check=True)

        client = stack.enter_context(tallytree.connect(service.url, SECRETS["TALLYTREE_API_KEY"]))
        wait_until(lambda: len(client.workers()) == replicas, "the workers")
        table = tallytree.demo_table(rows=5000)
        tree = client.upload("customers", table).train("churned")
        with tallytree.open() as alone:
            assert tree.nodes == alone.upload("customers", table).train("churned").nodes
        assert len(tree.nodes) > 3
