"""Running the service."""

import ctypes
import gc
import platform
import socket
import sys
from collections.abc import Callable
from contextlib import closing

import uvicorn

from tallytree_schemas.errors import InvalidRequest
from tallytree_service.access import Access
from tallytree_service.app import create_app
from tallytree_service.engine import Engine
from tallytree_service.settings import ServiceSettings
from tallytree_workers.settings import usable_cores

_SHUTDOWN_SECONDS = 3
_SWITCH_SECONDS = 0.0005
_M_ARENA_MAX = -8


def serve(settings: ServiceSettings, on_ready: Callable[[str], None]) -> None:
    """Serve until interrupted. `on_ready` gets the URL once the port is open; requests wait until it returns."""
    access = Access(settings)
    if platform.libc_ver()[0] == "glibc":
        # By default threads spread over eight heaps a core, and each heap keeps what was freed in it.
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, usable_cores())
    with _listen(settings.host, settings.port) as listener, closing(Engine(settings)) as engine:
        config = uvicorn.Config(
            create_app(engine, access),
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            ws="none",
            timeout_keep_alive=75,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        on_ready(f"http://{host}:{listener.getsockname()[1]}")
        # Both keep warm counts quick beside heavy work: the event loop waits less for the GIL after each system call,
        # and the collector's pauses no longer grow with all that was imported.
        sys.setswitchinterval(_SWITCH_SECONDS)
        gc.freeze()
        uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InvalidRequest(f"Cannot listen on {host} port {port}: {error.strerror}.", field="port") from None
