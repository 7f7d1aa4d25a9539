"""What is sent again when the line fails, and what is not."""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import tallytree
from tests.support.processes import Service, free_port

CSV = b"colour,size\nred,1\nblue,2\n"


@contextmanager
def running(server):
    with server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_address[1]}"
        server.shutdown()


class Relay(socketserver.ThreadingTCPServer):
    """Stands before a real service, and hangs up in place of passing on the next `losses` answers."""

    daemon_threads = True
    losses = 0

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), None)
        self.port = port

    def finish_request(self, caller, _):
        with socket.create_connection(("127.0.0.1", self.port)) as service:
            threading.Thread(target=self.pass_on, args=[caller, service], daemon=True).start()
            while answer := service.recv(1 << 16):
                if self.losses:
                    self.losses -= 1
                    return caller.shutdown(socket.SHUT_RDWR)
                caller.sendall(answer)
        return None

    def pass_on(self, caller, service):
        with suppress(OSError):
            while request := caller.recv(1 << 16):
                service.sendall(request)
            service.shutdown(socket.SHUT_WR)


@pytest.fixture
def relayed(service):
    relay = Relay(service.port)
    with running(relay) as url, tallytree.connect(url) as client:
        yield client, relay


def test_an_append_whose_answer_is_lost_is_sent_again_and_counts_once(relayed, name):
    client, relay = relayed
    dataset = client.upload(name, CSV)
    relay.losses = 2
    assert (dataset.append(CSV).rows, relay.losses) == (4, 0)
    relay.losses = 1
    assert dataset.count({"colour": "red"}) == 2


def test_what_would_happen_twice_is_not_sent_again(relayed, name):
    client, relay = relayed
    dataset = client.upload(name, CSV)
    for call in (lambda: client.upload(name, CSV, replace=True), lambda: dataset.start_training("colour")):
        relay.losses = 1
        with pytest.raises(tallytree.Unavailable):
            call()
    assert dataset.version == 2
    assert len([each for each in client.trainings() if each.request.dataset == name]) == 1


def test_a_large_upload_that_is_refused_at_once_gives_the_reason(service, name):
    with tallytree.connect(service.url) as client:
        client.upload(name, CSV)
        with pytest.raises(tallytree.DatasetExists):
            client.upload(name, CSV * 2_000_000)


def test_a_connection_that_the_service_closed_is_not_used_again(tmp_path):
    with Service(tmp_path) as service, tallytree.connect(service.url) as client:
        client.datasets()
        service.kill()
        service.start()
        assert client.upload("t", CSV).rows == 2


def test_no_service():
    url = f"http://127.0.0.1:{free_port()}"
    with tallytree.connect(url) as client, pytest.raises(tallytree.Unavailable, match=f"{url}.*refused"):
        client.datasets()


def test_a_silent_service_times_out():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        client = tallytree.connect(f"127.0.0.1:{silent.getsockname()[1]}", timeout=0.05)
        with client, pytest.raises(tallytree.Unavailable, match="timed out"):
            client.datasets()


@pytest.mark.parametrize("status", [200, 302, 404])
def test_some_other_server(status):
    class Other(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response_only(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(b"hello")

    with (
        running(HTTPServer(("127.0.0.1", 0), Other)) as url,
        tallytree.connect(url) as client,
        pytest.raises(tallytree.Unavailable, match="not as tallytree"),
    ):
        client.datasets()


@pytest.mark.parametrize("url", ["", "ftp://127.0.0.1", "http://127.0.0.1:x", "http://me:secret@127.0.0.1"])
def test_a_bad_address_is_refused_and_not_repeated(url):
    with pytest.raises(tallytree.InvalidRequest, match="url") as raised:
        tallytree.connect(url)
    assert "secret" not in str(raised.value)


def test_keys(tmp_path, monkeypatch):
    with Service(tmp_path, TALLYTREE_API_KEY="writer", TALLYTREE_READ_KEY="reader") as service:
        with tallytree.connect(service.url) as client, pytest.raises(tallytree.Unauthorized):
            client.datasets()
        with tallytree.connect(service.url, api_key="writer") as client:
            client.upload("t", CSV)
            assert "writer" not in repr(client)
        monkeypatch.setenv("TALLYTREE_READ_KEY", "reader")
        with tallytree.connect(service.url) as client:
            assert client.dataset("t").count() == 2
            with pytest.raises(tallytree.Forbidden):
                client.dataset("t").delete()
