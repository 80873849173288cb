"""A real worker's KV events, as vLLM's own classes decode them."""

import json
from typing import Any

from interop.processes import LOGS, TINY_MODEL, TORCH_TOOLS, ServerTest, free_port, run

BLOCK = 16
POOL_BLOCKS = 8
TOPIC = "kv@127.0.0.1@" + TINY_MODEL

FIRST = list(range(10, 10 + 2 * BLOCK))
LONGER = FIRST + [7] * BLOCK
SALTED = [8] * BLOCK
EVICTING = list(range(50, 50 + 6 * BLOCK))
LAST = [9] * BLOCK


class KVEvents(ServerTest):
    live: list[dict[str, Any]]
    replayed: list[dict[str, Any]]
    events: list[dict[str, Any]]

    @classmethod
    def setUpClass(cls) -> None:
        config = json.dumps(
            {
                "enable_kv_cache_events": True,
                "endpoint": f"tcp://*:{free_port()}",
                "replay_endpoint": f"tcp://*:{free_port()}",
                "topic": TOPIC,
            }
        )
        flags = [f"--kv-events-config={config}", f"--num-gpu-blocks-override={POOL_BLOCKS}"]
        worker = cls.start_worker("worker", TINY_MODEL, *flags).ready()
        requests: list[dict[str, Any]] = [
            {"prompt": prompt, "max_tokens": 1}
            for prompt in (FIRST, LONGER, SALTED, EVICTING, LAST)
        ]
        requests[2]["cache_salt"] = "tenant"
        result = LOGS / "kv-events.json"
        subscriber = [str(TORCH_TOOLS / "python"), "-m", "interop.kv_subscriber"]
        run("kv-subscriber", [*subscriber, worker.url, config, json.dumps(requests), str(result)])
        heard = json.loads(result.read_text())
        cls.live, cls.replayed = heard["live"], heard["replayed"]
        cls.events = [event for batch in cls.replayed for event in batch["events"]]

    def test_a_replay_has_every_batch_in_sequence(self) -> None:
        self.assertEqual([b["sequence"] for b in self.replayed], list(range(len(self.replayed))))
        self.assertEqual(self.replayed[self.live[0]["sequence"] :], self.live)
        self.assertEqual({batch["topic"] for batch in self.replayed}, {TOPIC})
        self.assertEqual(self.events[0], {"type": "AllBlocksCleared"})

    def test_an_indexer_can_follow_the_pool(self) -> None:
        prefixes: dict[int | None, list[int]] = {None: []}
        held: set[int] = set()
        for event in self.events[1:]:
            self.assertEqual((event["medium"], event["group_idx"]), ("GPU", 0))
            hashes = event["block_hashes"]
            if event["type"] == "BlockRemoved":
                self.assertLessEqual(set(hashes), held)
                held -= set(hashes)
                continue
            held |= set(hashes)
            self.assertLessEqual(len(held), POOL_BLOCKS)
            self.assertEqual(len(event["token_ids"]), event["block_size"] * len(hashes))
            for count, block in enumerate(hashes, 1):
                tokens = event["token_ids"][: count * BLOCK]
                prefixes[block] = prefixes[event["parent_block_hash"]] + tokens
        self.assertIn(LONGER, prefixes.values())
        self.assertNotIn(SALTED, prefixes.values())
        still_held = [prefixes[block] for block in held]
        self.assertIn(EVICTING, still_held)
        self.assertNotIn(LONGER, still_held)
