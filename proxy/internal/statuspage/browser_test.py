"""Drives the status page in headless Chromium, against a healthy cluster of real processes.

`make test-statuspage` runs it. If PICTURE names a file, the page is saved there.
"""

import os
import unittest
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from browser_harness import REBOUND_NAME, PageTest, Server
from playwright.sync_api import Route, expect

HOSTILE_IDS = [
    "<img src=x onerror=document.title='injected'>",
    "</script><script>document.title='injected'</script>",
    "a&id=b#c+d %41 \"quoted\" 'too' ../..",
    "x" * 256,
]


class HealthyClusterTest(PageTest):
    @classmethod
    def setUpClass(cls) -> None:
        stack = ExitStack()
        cls.addClassCleanup(stack.close)
        cls.cluster = Server(
            stack,
            "up baton-tiny --prefill 2 --decode 2 --device cpu --num-gpu-blocks-override 512"
            " --kv-offloading-size 0.1",
        )
        super().setUpClass()
        cls.cluster.await_workers(4)

    def setUp(self) -> None:
        super().setUp()
        self.page.goto(self.cluster.url)

    def test_shows_nothing_without_the_key(self) -> None:
        expect(self.page.get_by_text("This cluster needs its API key.")).to_be_visible()
        self.unlock("wrong ключ")
        expect(self.page.get_by_text("That key was refused.")).to_be_visible()
        self.assertNotIn("127.0.0.1", self.page.content())
        self.unlock()
        expect(self.page.get_by_text("4 of 4 workers ready")).to_be_visible()
        self.page.reload()
        expect(self.page.get_by_text("4 of 4 workers ready")).to_be_visible()

    def test_a_rebound_page_reads_nothing(self) -> None:
        page = self.browser.new_page()
        self.addCleanup(page.close)
        read = "async (headers) => (await fetch('/metrics', {headers})).status"
        for host, status in (("localhost", 200), (REBOUND_NAME, 403)):
            page.goto(self.cluster.url.replace("127.0.0.1", host) + "version")
            for headers in ({}, {"Accept-Language": ""}, {"Sec-Fetch-Mode": "cors"}):
                self.assertEqual(page.evaluate(read, headers), status, (host, headers))

    def test_shows_workers_links_and_latency(self) -> None:
        self.unlock()
        self.cluster.complete("The runner takes the baton. " * 8)
        cluster = self.cluster.call("cluster")
        for worker in cluster["workers"]:
            row = self.page.locator("#workers tr", has_text=worker["http_address"])
            for words in (worker["role"], "ready", "% held"):
                expect(row).to_contain_text(words)
        link = next(link for link in cluster["links"] if link["bytes"] > 0)
        row = self.page.locator("#links tr", has_text=f"{link['prefill']} → {link['decode']}")
        expect(row).to_contain_text(link["connector"])
        expect(self.page.locator("#latency .card", has_text="p99")).to_have_count(3)

    def test_shows_tiers_and_where_prompt_tokens_came_from(self) -> None:
        self.unlock()
        for request_id in ("cold", "warm"):
            self.cluster.complete([11] * 200, request_id)
        expect(self.page.locator("#workers")).to_contain_text("blocks in host memory")
        expect(self.page.locator("#sources")).to_contain_text("computed")
        request = self.page.locator("details", has_text="warm")
        request.locator("summary").click()
        expect(request).to_contain_text("prompt tokens 8 computed, 192 from")

    def test_streams_a_prompt_and_leads_to_its_timeline(self) -> None:
        self.unlock()
        self.page.get_by_label("Try a prompt").fill("Hello")
        self.page.get_by_label("Tokens").fill("999999")
        self.page.get_by_role("button", name="Send").click()
        expect(self.page.locator("#answer-note .bad")).to_contain_text("999999")

        self.page.get_by_label("Tokens").fill("24")
        with self.page.expect_response("**/v1/chat/completions") as answered:
            self.page.get_by_role("button", name="Send").click()
        self.page.get_by_role("button", name="Show its timeline").click()
        headers = answered.value.headers
        self.assertIn("text/event-stream", headers["content-type"])
        expect(self.page.get_by_role("button", name="Send")).to_be_visible()
        expect(self.page.locator("#answer")).not_to_be_empty()
        expect(self.page.locator("details[open] summary code")).to_have_text(
            [headers["x-request-id"]]
        )

    def test_finds_a_request_by_any_id_and_shows_ids_as_text(self) -> None:
        self.unlock()
        for request_id in HOSTILE_IDS:
            self.cluster.complete("The runner takes the baton.", request_id)
        for request_id in HOSTILE_IDS:
            self.page.get_by_role("searchbox").fill(request_id)
            expect(self.page.locator("summary code")).to_have_text([request_id])
            expect(self.page.locator(".lane .phase")).to_contain_text(
                ["at proxy", "prefill queue", "prefill", "decode queue", "transfer", "decode"]
            )
        self.assertEqual(self.page.title(), "Baton")
        self.assertEqual(self.page.evaluate("document.documentElement.scrollWidth"), 1180)

        self.page.get_by_role("searchbox").fill("no such id")
        expect(self.page.get_by_text("No recent request through this proxy")).to_be_visible()
        newest = self.cluster.call("cluster/recent")["requests"][0]
        self.page.get_by_role("searchbox").fill(newest["attempts"][0]["transfer_id"])
        expect(self.page.locator("summary code")).to_have_text([newest["id"]])

    def test_shows_no_text_of_another_client(self) -> None:
        answer = self.cluster.complete("My password is swordfish.", "private", tokens=32)
        self.unlock()
        self.page.locator("summary", has_text="private").click()
        expect(self.page.get_by_text("The list is paused")).to_be_visible()
        for shown in (self.page.content(), str(self.cluster.call("cluster/recent"))):
            self.assertNotIn("swordfish", shown)
            self.assertNotIn(answer.strip(), shown)

    def test_finds_refusals_with_their_cause_and_none_of_their_text(self) -> None:
        self.unlock()
        odd_part = {"type": "swordfish"}
        for request_id, status, cause, body in (
            ("too-long", 400, "max_tokens", {"prompt": "Hi", "max_tokens": 999999}),
            ("bad-part", 400, "type", {"messages": [{"role": "user", "content": [odd_part]}]}),
            ("no-model", 404, "model", {"prompt": "Hi", "model": "swordfish"}),
        ):
            path = "v1/chat/completions" if "messages" in body else "v1/completions"
            self.assertEqual(self.cluster.status_of(body, request_id, path), status)
            found = self.find(request_id)
            expect(found.locator("summary")).to_contain_text(f"refused {status}")
            expect(found.get_by_text("Cause:")).to_contain_text(cause)
            self.assertNotIn("swordfish", self.page.content())
            # It had no first token, and that is not shown as a 0.
            self.assertNotRegex(found.inner_html(), r">0<")
        self.assert_nothing_is_cut_off()

        self.cluster.complete("Hello", "fine")
        self.page.get_by_role("searchbox").fill("")
        expect(self.page.locator("summary > code").first).to_have_text("fine")
        self.page.get_by_label("Only refused").check()
        expect(self.page.locator("summary > code").first).to_have_text("no-model")

    def test_keeps_the_focus_while_requests_end(self) -> None:
        self.cluster.complete("Hello", "focused")
        self.unlock()
        row = self.page.locator("summary", has_text="focused")
        expect(self.page.locator("summary").first).to_contain_text("focused")
        self.page.get_by_role("searchbox").press("Tab")
        expect(row).to_be_focused()
        for n in range(25):
            self.cluster.complete("Hello", f"later-{n}", tokens=1)
        # The second answer is asked for only when the first has been shown.
        for _ in range(3):
            with self.page.expect_response("**/cluster/recent?*"):
                pass
        expect(row).to_be_focused()
        self.page.keyboard.press("Shift+Tab")
        expect(self.page.locator("summary").first).to_contain_text("later-24")

    def test_the_answer_box_follows_a_long_answer(self) -> None:
        def make_it_long(route: Route) -> None:
            route.continue_(post_data={**(route.request.post_data_json or {}), "ignore_eos": True})

        self.page.route("**/v1/chat/completions", make_it_long)
        self.unlock()
        self.page.get_by_label("Try a prompt").fill("Hello")
        self.page.get_by_label("Tokens").fill("1000")
        self.page.get_by_role("button", name="Send").click()
        expect(self.page.get_by_role("button", name="Show its timeline")).to_be_visible()
        expect(self.page.get_by_role("button", name="Send")).to_be_visible()
        above, below = self.page.locator("#answer").evaluate(
            "(box) => [box.scrollTop, box.scrollHeight - box.scrollTop - box.clientHeight]"
        )
        self.assertGreater(above, 0)
        self.assertLess(below, 4)

    def test_says_when_the_proxy_is_away_and_recovers(self) -> None:
        self.unlock()
        expect(self.page.get_by_text("4 of 4 workers ready")).to_be_visible()
        self.page.context.set_offline(True)
        expect(self.page.get_by_text("The proxy does not answer")).to_be_visible()
        self.page.context.set_offline(False)
        expect(self.page.get_by_text("4 of 4 workers ready")).to_be_visible()

    @unittest.skipUnless(os.environ.get("PICTURE"), "PICTURE is not set")
    def test_a_picture_is_saved(self) -> None:
        def ask(n: int) -> str:
            return self.cluster.complete(f"Lap {n}. " * (60 + 23 * (n % 5)), tokens=40 + 9 * n)

        self.unlock()
        with ThreadPoolExecutor(3) as clients:
            list(clients.map(ask, range(12)))
        self.page.get_by_label("Try a prompt").fill("Who carries the baton?")
        self.page.get_by_role("button", name="Send").click()
        expect(self.page.locator("summary")).to_have_count(13)
        expect(self.page.locator("summary .running")).to_have_count(0)
        self.page.locator("summary").nth(1).click()
        self.page.evaluate("scrollTo(0, 0)")
        self.page.screenshot(path=os.environ["PICTURE"])
