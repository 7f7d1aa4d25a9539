"""Real processes for tests and benchmarks: the service, workers and Redis, each on a free loopback port."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time

import httpx2
import redis

TALLYTREE = [sys.executable, "-m", "tallytree"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def clean_environment(**extra):
    return {name: value for name, value in os.environ.items() if not name.startswith("TALLYTREE_")} | extra


def another_release(folder):
    """The environment in which a process takes itself for release 0.0.1."""
    (info := folder / "tallytree-0.0.1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: tallytree\nVersion: 0.0.1\n")
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))}


def wait_until(condition, what, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.02)
    return result


class Process:
    """A command that can be killed and started again. As a context manager, it runs for the block."""

    def __init__(self, command, **environment):
        self.command = [str(word) for word in command]
        self.environment = clean_environment(**environment)
        self._log = tempfile.TemporaryFile()  # noqa: SIM115  (closed in __exit__)
        self.popen = None

    def start(self):
        self.popen = subprocess.Popen(
            self.command, env=self.environment, stdin=subprocess.DEVNULL, stdout=self._log, stderr=self._log
        )
        wait_until(lambda: self.popen.poll() is not None or self.ready(), self.command)
        assert self.popen.poll() is None, self.output
        return self

    def ready(self):
        return True

    def kill(self):
        self.popen.kill()
        self.popen.wait()

    @property
    def output(self):
        return os.pread(self._log.fileno(), 1 << 24, 0).decode(errors="replace")

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_):
        if self.popen:
            self.kill()
        self._log.close()


class Service(Process):
    def __init__(self, data_dir, *options, **environment):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.data_dir = data_dir
        super().__init__([*TALLYTREE, "serve", "--data-dir", data_dir, "--port", self.port, *options], **environment)

    def ready(self):
        try:
            return httpx2.get(f"{self.url}/health", verify=False, trust_env=False).is_success
        except httpx2.TransportError:
            return False

    def http(self, **options):
        return httpx2.Client(base_url=self.url, timeout=200, verify=False, trust_env=False, **options)


class Worker(Process):
    """Ready once it has said that it is, or what it waits for."""

    def __init__(self, redis_url, *options, threads=1, **environment):
        command = [*TALLYTREE, "worker", "--threads", threads, *options]
        super().__init__(command, TALLYTREE_REDIS_URL=redis_url, **environment)

    def start(self):
        self._said_before = len(self.output)
        return super().start()

    def ready(self):
        return any(words in self.output[self._said_before :] for words in ("is ready", "Waiting for"))


class Redis(Process):
    def __init__(self, *options, password=None):
        self.port = free_port()
        self.url = f"redis://{f':{password}@' if password else ''}127.0.0.1:{self.port}"
        program = shutil.which("redis-server") or shutil.which("valkey-server")
        assert program, "No redis-server or valkey-server on PATH. scripts/test installs one."
        secret = ["--requirepass", password] if password else []
        super().__init__([program, "--bind", "127.0.0.1", "--port", self.port, "--save", "", *secret, *options])

    def ready(self):
        try:
            with redis.Redis.from_url(self.url) as client:
                return client.ping()
        except redis.ConnectionError:
            return False
