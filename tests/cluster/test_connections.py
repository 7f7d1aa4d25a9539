"""The connection to Redis: passwords, TLS, Valkey, and many orders at once."""

import shutil
import subprocess

import pytest

from tallytree_schemas.errors import InvalidRequest
from tallytree_workers.cluster import keys
from tallytree_workers.cluster.broker import Broker, connect
from tallytree_workers.cluster.messages import Order
from tallytree_workers.cluster.performer import Performer
from tallytree_workers.runner import Task
from tests.support.cluster import Cluster, expected, grown, shoppers, start, upload
from tests.support.processes import TALLYTREE, Redis, Service, clean_environment, free_port

FRAME = shoppers(2000)


@pytest.mark.parametrize("program", ["redis-server", "valkey-server"])
def test_a_tree_grows_over_tls_with_a_password(tmp_path, program):
    if not (shutil.which(program) and shutil.which("openssl")):
        pytest.skip(f"needs {program} and openssl on PATH")
    key, certificate, port = tmp_path / "key.pem", tmp_path / "certificate.pem", free_port()
    request = "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ["--tls-port", port, "--tls-cert-file", certificate, "--tls-key-file", key, "--tls-auth-clients", "no"]
    server = Redis(*tls, password="s3cret")
    server.command[0] = program
    with server:
        server.url = f"rediss://:s3cret@127.0.0.1:{port}?ssl_ca_certs={certificate}"
        with Cluster(tmp_path / "store", 1, server) as cluster:
            upload(cluster.http, "d", FRAME, shards=2)
            assert grown(cluster.http, start(cluster.http, "d")) == expected(FRAME)
            assert "s3cret" not in cluster.service.output + cluster.workers[0].output


def test_a_wrong_password_is_named_but_never_shown(tmp_path):
    with Redis(password="right") as server:
        url = server.url.replace("right", "wr0ng")
        environment = clean_environment(TALLYTREE_REDIS_URL=url)
        worker = subprocess.run([*TALLYTREE, "worker"], env=environment, capture_output=True, text=True)
        with Service(tmp_path, TALLYTREE_REDIS_URL=url) as service, service.http() as http:
            upload(http, "d", FRAME)
            training = http.get(f"/v1/trainings/{start(http, 'd')}?wait=0.3").json()
            shown = worker.stderr + service.output + str(training)
    assert worker.returncode
    assert "password" in worker.stderr
    assert (training["status"], "password" in training["reason"]) == ("queued", True)
    assert "wr0ng" not in shown


@pytest.mark.parametrize("url", ["s3cret", "http://:s3cret@h", "redis://:s3cret/x@h:1", "redis://h?s3cret=1"])
def test_a_malformed_url_is_refused_without_being_shown(url):
    with pytest.raises(InvalidRequest) as caught:
        connect(url)
    assert "s3cret" not in str(caught.value)


def test_ended_jobs_are_looked_up_together_so_that_a_distant_workers_heartbeat_is_not_late():
    with Redis() as server, connect(server.url) as client:
        performer, task = Performer(client, None, {}), Task("", "counts", "", (), ("out",))
        for id in (f"{number:032x}" for number in range(100)):
            performer.perform(Order(id=id, service=id, job=id, task=task).model_dump_json())
        client.config_resetstat()
        for _ in range(2):
            performer.forget_ended_jobs()
        assert client.info("commandstats")["cmdstat_exists"]["calls"] == 100
        assert client.info("stats")["total_reads_processed"] < 20


def test_many_orders_sent_together_each_reach_their_own_queue():
    ids = [f"{number:032x}" for number in range(50)]
    with Redis() as server, connect(server.url) as client:
        orders = [(id, Order(id=id, service=id, job=id, task=Task("", "map", "", (), ("out",)))) for id in ids]
        Broker(client, "service").send_all(orders)
        assert [next(Broker(client, id).consume(keys.queue_name(id))).message_id for id in ids] == ids
