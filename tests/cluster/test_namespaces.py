"""Workers in network namespaces of their own, which cannot see the store, behind links that can be cut.

Everything runs in namespaces that the test makes: a hub with Redis and the service, and one for each worker.
"""

import os
import shutil
import subprocess
import sys
import uuid
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.cluster import SLOW, expected, grown, metric, reached, shoppers, start, upload
from tests.support.processes import Redis, Service, Worker, wait_until
from tests.support.shared import ROOT

KEY = "write-key"
SETTINGS = SLOW | {"max_depth": 6, "validation": {"folds": 4}}


def ip(line):
    subprocess.run(["ip", *line.split()], check=True, capture_output=True)


def test_a_cut_link_heals(tmp_path):
    if os.geteuid() or not all(map(shutil.which, ("ip", "unshare", "mount"))):
        pytest.skip("network namespaces need root, iproute2 and util-linux")
    hub, *spokes = names = [f"tallytree-{uuid.uuid4().hex[:8]}" for _ in range(3)]
    with ExitStack() as undo:
        for name in names:
            try:
                ip(f"netns add {name}")
            except subprocess.CalledProcessError:
                pytest.skip("this machine does not let root make network namespaces")
            undo.callback(ip, f"netns delete {name}")
            ip(f"-n {name} link set lo up")
        for number, spoke in enumerate(spokes):
            ip(f"-n {hub} link add link{number} type veth peer name uplink netns {spoke}")
            for name, device, host in ((hub, f"link{number}", 1), (spoke, "uplink", 2)):
                ip(f"-n {name} address add 10.77.{number}.{host}/24 dev {device}")
                ip(f"-n {name} link set {device} up")
        command = ["ip", "netns", "exec", hub, sys.executable, "-m", "tests.cluster.test_namespaces", tmp_path, *spokes]
        ended = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr


def isolated_worker(number, spoke, server, service):
    """In its own mount namespace too, where an empty folder covers the store."""
    hub = f"10.77.{number}.1"
    url = service.url.replace("127.0.0.1", hub)
    worker = Worker(server.url.replace("127.0.0.1", hub), "--service-url", url, TALLYTREE_API_KEY=KEY)
    hide = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', str(service.data_dir)]
    worker.command = ["ip", "netns", "exec", spoke, *hide, *worker.command]
    return worker


def in_the_hub(folder, *spokes):
    frame = shoppers()
    with ExitStack() as stack:
        server = stack.enter_context(Redis("--bind", "127.0.0.1", "10.77.0.1", "10.77.1.1", password="s3cret"))
        keys = {"TALLYTREE_REDIS_URL": server.url, "TALLYTREE_API_KEY": KEY}
        service = stack.enter_context(Service(Path(folder, "store"), "--host", "0.0.0.0", **keys))
        http = stack.enter_context(service.http(headers={"Authorization": f"Bearer {KEY}"}))
        for number, spoke in enumerate(spokes):
            stack.enter_context(isolated_worker(number, spoke, server, service))

        def alive(count):
            wait_until(lambda: len(http.get("/v1/workers").json()["workers"]) == count, f"{count} workers")

        upload(http, "d", frame, shards=6)
        alive(2)
        id = start(http, "d", **SETTINGS)
        reached(http, id, lambda training: training["progress"]["depth"] > 1, "the third level")
        ip("link set link0 down")
        alive(1)
        assert grown(http, id) == expected(frame, **SETTINGS)
        assert metric(http, "tallytree_task_retries_total", cause="silence") > 0

        ip("link set link1 down")
        id = start(http, "d")
        reached(http, id, lambda training: "No worker" in (training["reason"] or ""), "the training to be held up")
        ip("link set link0 up")
        assert grown(http, id) == expected(frame)
        ip("link set link1 up")
        alive(2)


if __name__ == "__main__":
    in_the_hub(*sys.argv[1:])
