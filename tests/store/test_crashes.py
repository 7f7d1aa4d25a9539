"""Kill the service in mid-write, and hold what it then has to a model. STORE_KILLS=100 runs the long form."""

import os
import random
import resource
import socket
import threading
from collections import Counter

import httpx2
import pytest

from tests.support.processes import Service, wait_until

KILLS = int(os.environ.get("STORE_KILLS", "5"))
URL = "/v1/datasets/t"


def rows(batch, size):
    return "batch,row\n" + "".join(f"{batch},{row}\n" for row in range(size))


def stored(http):
    found = http.post(f"{URL}/crosstab", json={"by": ["batch"]}).raise_for_status().json()
    return Counter(dict(zip(found["columns"]["batch"], found["counts"], strict=True)))


class Writer:
    """Appends and replaces until the service dies, and knows which states that may leave."""

    def __init__(self, rng):
        self.rng, self.batch, self.acknowledged = rng, 0, Counter()
        self.size, self.replaces = 1, True

    @property
    def after(self):
        return Counter({self.batch: self.size}) + (Counter() if self.replaces else self.acknowledged)

    def send(self, http):
        body = rows(self.batch, self.size)
        if self.replaces:
            http.put(f"{URL}?replace=true", content=body).raise_for_status()
        else:
            http.post(f"{URL}/rows", content=body, headers={"Idempotency-Key": str(self.batch)}).raise_for_status()
        self.acknowledged, self.batch = self.after, self.batch + 1
        self.size, self.replaces = self.rng.choice([1, 5, 50, 20_000]), self.rng.random() < 0.05


@pytest.mark.timeout(300 + 30 * KILLS)
def test_what_was_acknowledged_survives_kills_and_a_retry_counts_once(tmp_path):
    moments, writer = random.Random(1), Writer(random.Random(2))
    with Service(tmp_path) as service, service.http() as http:
        writer.send(http)
        for _ in range(KILLS):
            killer = threading.Timer(moments.uniform(0, 0.4), service.kill)
            killer.start()
            with pytest.raises(httpx2.TransportError):
                while True:
                    writer.send(http)
            killer.join()
            service.start()
            assert stored(http) in (writer.acknowledged, writer.after)
            writer.send(http)
            assert stored(http) == writer.acknowledged
        http.delete(URL)
        wait_until(lambda: not [*tmp_path.glob("shards/*"), *tmp_path.glob("incoming/*")], "an empty store", 10)


@pytest.mark.parametrize("request_line", [f"PUT {URL}?replace=true", f"POST {URL}/rows"])
def test_a_cut_off_body_changes_nothing(tmp_path, request_line):
    with Service(tmp_path) as service, service.http() as http:
        http.put(URL, content=rows(0, 3))
        with socket.create_connection(("127.0.0.1", service.port)) as connection:
            head = f"{request_line} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100000\r\n\r\n"
            connection.sendall((head + rows(1, 10)).encode())
            wait_until(lambda: list(tmp_path.glob("incoming/*")), "the upload to begin")
        wait_until(lambda: not list(tmp_path.glob("incoming/*")), "the upload to be dropped")
        assert stored(http) == {0: 3}
        assert "Traceback" not in service.output


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux, to cap another process's file size")
def test_a_full_disk_is_a_clear_error_and_loses_nothing(tmp_path):
    with Service(tmp_path) as service, service.http() as http:
        http.put(URL, content=rows(0, 3))
        assert stored(http) == {0: 3}
        unlimited = resource.RLIM_INFINITY
        # First the body does not fit; then the body does, but its shard does not.
        for cap in (10_000, 180_000):
            resource.prlimit(service.popen.pid, resource.RLIMIT_FSIZE, (cap, unlimited))
            refusal = http.post(f"{URL}/rows", content=rows(1, 20_000))
            assert (refusal.status_code, refusal.json()["code"]) == (507, "disk_full")
        resource.prlimit(service.popen.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
        assert len(list(tmp_path.glob("shards/*"))) == 1
        http.post(f"{URL}/rows", content=rows(2, 2)).raise_for_status()
        assert stored(http) == {0: 3, 2: 2}
