"""Prompts a worker, and decodes its KV events with vLLM's classes. It runs in vLLM's environment.

The arguments are the worker's URL, its --kv-events-config, a JSON list of requests, and a file
for the result. The last request must store a block of tokens that no other has.
"""

import json
import sys
from pathlib import Path
from typing import Any

import msgspec
import zmq
from vllm.config.kv_events import KVEventsConfig
from vllm.distributed.kv_events import BlockStored, KVEventBatch, ZmqEventPublisher

from interop.calls import post

PATIENCE_MILLISECONDS = 60_000
DECODER = msgspec.msgpack.Decoder(type=KVEventBatch)


def connect(kind: int, endpoint: str) -> Any:
    socket = zmq.Context.instance().socket(kind)
    socket.rcvtimeo, socket.linger = PATIENCE_MILLISECONDS, 0
    socket.connect(endpoint.replace("*", "127.0.0.1"))
    return socket


def describe(topic: bytes, sequence: bytes, payload: bytes) -> dict[str, Any]:
    return {
        "topic": topic.decode(),
        "sequence": int.from_bytes(sequence, "big"),
        "events": msgspec.to_builtins(DECODER.decode(payload).events),
    }


def listen(url: str, config: Any, requests: list[dict[str, Any]]) -> list[dict[str, Any]]:
    socket = connect(zmq.SUB, config.endpoint)
    socket.subscribe(config.topic)
    # A publisher drops what it sends before the subscription has reached it.
    for token in range(100, 200):
        post(url + "/v1/completions", {"prompt": [token] * 16, "max_tokens": 1})
        if socket.poll(500):
            break
    for request in requests:
        post(url + "/v1/completions", request)
    batches = []
    while True:
        frames = socket.recv_multipart()
        batches.append(describe(*frames))
        for event in DECODER.decode(frames[2]).events:
            if isinstance(event, BlockStored) and event.token_ids == requests[-1]["prompt"]:
                return batches


def replay(config: Any) -> list[dict[str, Any]]:
    socket = connect(zmq.DEALER, config.replay_endpoint)
    socket.send_multipart([b"", (0).to_bytes(8, "big")])
    batches: list[dict[str, Any]] = []
    while True:
        _, topic, sequence, payload = socket.recv_multipart()
        if sequence == ZmqEventPublisher.END_SEQ:
            return batches
        batches.append(describe(topic, sequence, payload))


def main(url: str, config_text: str, requests: str, result: str) -> None:
    config = KVEventsConfig(**json.loads(config_text))
    live = listen(url, config, json.loads(requests))
    Path(result).write_text(json.dumps({"live": live, "replayed": replay(config)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
