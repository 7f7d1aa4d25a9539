"""Headless Chromium that can reach nothing but this machine, and pages that report whatever goes wrong in them."""

import os
import re
import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

PATIENCE_MS = 120_000
"""A first count or training may have to compile its kernels."""

_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
_REFUSAL = re.compile(r"Failed to load resource: the server responded with a status of (\d+)")


@contextmanager
def chromium():
    names = (
        [os.environ["CHROMIUM"]] if os.environ.get("CHROMIUM") else ["chromium", "chromium-browser", "google-chrome"]
    )
    program = next(filter(None, map(shutil.which, names)), None)
    assert program, f"Found none of {names}. scripts/test installs a browser, or set CHROMIUM."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_FLAGS)


@contextmanager
def watched_page(browser, url, refusals=(), **options):
    """A page on the service at `url`. It fails on an error or a foreign request.

    The browser logs each refused request as an error, so `refusals` lists the statuses that the caller provokes.
    """
    faults = []

    def on_console(message):
        refusal = _REFUSAL.match(message.text)
        if message.type in ("error", "warning") and not (refusal and int(refusal[1]) in refusals):
            faults.append(f"{message.text} ({message.location['url']})")

    def on_request(request):
        if not request.url.startswith((f"{url}/", f"blob:{url}/")):
            faults.append(f"a request for {request.url}")

    with browser.new_context(base_url=url, **{"viewport": {"width": 1440, "height": 900}} | options) as context:
        context.set_default_timeout(PATIENCE_MS)
        context.on("console", on_console)
        context.on("request", on_request)
        context.on("weberror", lambda error: faults.append(error.error.stack))
        try:
            yield context.new_page()
        finally:
            assert not faults, faults
