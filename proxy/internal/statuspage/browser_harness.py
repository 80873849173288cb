"""Real Baton processes, and a page of headless Chromium that looks at them."""

import json
import os
import shutil
import socket
import subprocess
import time
import unittest
import urllib.error
import urllib.request
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, ClassVar

from playwright.sync_api import Browser, Locator, expect, sync_playwright

BATON = str(Path(__file__).parents[3] / "bin" / "baton")
API_KEY = "a-key-for-the-browser-test"
ENVIRONMENT = {**os.environ, "BATON_API_KEY": API_KEY, "BATON_CLUSTER_KEY": "0123456789abcdef" * 4}
PATIENCE_SECONDS = 90
QUIET_CHROMIUM = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
# This name leads to the test's own server, as a site's does after DNS rebinding.
REBOUND_NAME = "rebound.test"
REBIND = f"--host-resolver-rules=MAP {REBOUND_NAME} 127.0.0.1"
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def eventually(holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        try:
            if holds():
                return
        except OSError:
            pass  # not listening yet
        time.sleep(0.1)
    raise TimeoutError("the condition never held")


class Server:
    """A `baton` command that serves HTTP behind an API key, until the stack is closed."""

    def __init__(self, stack: ExitStack, command: str) -> None:
        port = free_port()
        self.address = f"127.0.0.1:{port}"
        self.url = f"http://{self.address}/"
        self.process = subprocess.Popen(
            [BATON, *command.split(), f"--port={port}", "--log-level=error", "--drain-timeout=1s"],
            env=ENVIRONMENT,
            stdout=subprocess.DEVNULL,
        )
        stack.callback(self.process.wait)
        stack.callback(self.process.terminate)

    def call(self, path: str, body: object = None, request_id: str = "") -> Any:
        headers = {"Authorization": f"Bearer {API_KEY}", "Content-Type": "application/json"}
        if request_id:
            headers["X-Request-Id"] = request_id
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, headers)
        with DIRECT.open(request, timeout=PATIENCE_SECONDS) as reply:
            return json.load(reply)

    def complete(self, prompt: str | list[int], request_id: str = "", tokens: int = 16) -> str:
        body = {"prompt": prompt, "max_tokens": tokens, "ignore_eos": True}
        return str(self.call("v1/completions", body, request_id)["choices"][0]["text"])

    def status_of(self, body: object, request_id: str, path: str = "v1/completions") -> int:
        try:
            self.call(path, body, request_id)
        except urllib.error.HTTPError as refusal:
            refusal.close()
            return refusal.code
        return 200

    def command(self, *words: str) -> str:
        """Runs an operator's command against this proxy."""
        return subprocess.check_output(
            [BATON, *words, "--url", self.url], env=ENVIRONMENT, text=True
        )

    def await_workers(self, count: int) -> None:
        eventually(
            lambda: [w["state"] for w in self.call("cluster")["workers"]] == ["ready"] * count
        )


class PageTest(unittest.TestCase):
    """Gives each test a page, which may call nothing but `cluster`."""

    browser: ClassVar[Browser]
    cluster: Server

    @classmethod
    def setUpClass(cls) -> None:
        playwright = sync_playwright().start()
        cls.addClassCleanup(playwright.stop)
        cls.browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=[*QUIET_CHROMIUM, REBIND]
        )
        expect.set_options(timeout=PATIENCE_SECONDS * 1000)

    def setUp(self) -> None:
        self.page = self.browser.new_page(viewport={"width": 1180, "height": 990})
        self.addCleanup(self.page.close)
        self.page.set_default_timeout(PATIENCE_SECONDS * 1000)
        self.urls: list[str] = []
        self.console: list[str] = []
        self.page.on("request", lambda request: self.urls.append(request.url))
        self.page.on("pageerror", lambda error: self.console.append(str(error)))
        self.page.on("console", lambda message: self.console.append(message.text))

    def tearDown(self) -> None:
        for url in self.urls:
            self.assertTrue(url.startswith(self.cluster.url), url)
            self.assertNotIn(API_KEY, url)
        # Chromium logs each refused call. A script's error or a breach of the policy is left.
        self.assertEqual([line for line in self.console if "Failed to load" not in line], [])

    def unlock(self, key: str = API_KEY) -> None:
        self.page.get_by_label("API key").fill(key)
        self.page.get_by_role("button", name="Unlock").click()

    def find(self, request_id: str) -> Locator:
        """Searches, and returns the one request that is found."""
        self.page.get_by_role("searchbox").fill(request_id)
        expect(self.page.locator("summary > code")).to_have_text([request_id])
        return self.page.locator("details")

    def assert_nothing_is_cut_off(self) -> None:
        before = self.page.viewport_size
        assert before
        overflowing = """[document.documentElement, ...document.querySelectorAll(".card, .scroll")]
            .filter((box) => box.scrollWidth > box.clientWidth).map((box) => box.innerText)"""
        for width in (320, 390, 870, 1110):
            self.page.set_viewport_size({"width": width, "height": 800})
            self.assertEqual(self.page.evaluate(overflowing), [], f"at {width} px")
        self.page.set_viewport_size(before)
