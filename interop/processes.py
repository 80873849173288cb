"""Starts the programs under test, on loopback, and stops them with their children."""

import atexit
import contextlib
import os
import random
import shlex
import signal
import socket
import subprocess
import sys
import time
import unittest
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from interop.calls import get, metric

HERE = Path(__file__).resolve().parent
BATON = HERE.parent / "bin" / "baton"
QUICK_TOOLS = Path(sys.executable).parent
TORCH_TOOLS = QUICK_TOOLS.parents[1] / "conda-interop" / "bin"
FRAMEWORK_PYTHON = QUICK_TOOLS.parents[1] / "python-interop-frameworks" / "bin" / "python"
NODE_ENV = QUICK_TOOLS.parents[1] / "conda-node"
GO_CLIENT_TESTS = QUICK_TOOLS.parents[1] / "goclient.test"
LOGS = HERE.parent / ".cache" / "interop-logs"

TINY_MODEL = "baton-tiny"
REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOOL_TEMPLATE = HERE / "tools.jinja"

# Bounds every wait, and is never a measurement. vLLM takes minutes to start on a busy host.
PATIENCE_SECONDS = 900

QUIET_ENVIRONMENT = {
    "DO_NOT_TRACK": "1",
    "VLLM_NO_USAGE_STATS": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_UPDATE_CHECK": "1",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "AWS_EC2_METADATA_DISABLED": "true",  # NIXL has a plugin for S3
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "OMP_NUM_THREADS": "1",
    "TOKENIZERS_PARALLELISM": "false",
}

Word = str | int | Path

signal.signal(signal.SIGTERM, signal.default_int_handler)


# vLLM binds its port minutes after it is chosen. These lie below those that the kernel hands out.
_untried_ports = iter(random.sample(range(12000, 20000), k=1000))


def free_port() -> int:
    for port in _untried_ports:
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise AssertionError("no port is free")


def words(line: str, **values: Word) -> list[str]:
    """Splits a command line, and then fills in each {name}, so that a value is one word."""
    return [word.format(**values) for word in shlex.split(line)]


class Process:
    """A program in a process group of its own, whose output goes to a log."""

    def __init__(self, name: str, command: list[str], env: Mapping[str, str] | None = None) -> None:
        LOGS.mkdir(parents=True, exist_ok=True)
        self.log = LOGS / f"{name}.log"
        with self.log.open("wb") as output:
            self.child = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                env={**os.environ, **QUIET_ENVIRONMENT, **(env or {})},
                start_new_session=True,
            )
        # After Ctrl-C, unittest runs no clean-ups.
        atexit.register(self.stop)

    def failure(self, what: str) -> AssertionError:
        tail = self.log.read_text(errors="replace").splitlines()[-25:]
        return AssertionError("\n".join([f"{what}; {self.log} ends:", *tail]))

    def wait_until(self, what: str, holds: Callable[[], bool]) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            with contextlib.suppress(OSError):
                if holds():
                    return
            if self.child.poll() is not None or time.monotonic() > deadline:
                raise self.failure(f"waited in vain until {what}")
            time.sleep(0.2)

    def stop(self) -> None:
        atexit.unregister(self.stop)
        self.child.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.child.wait(10)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.child.pid, signal.SIGKILL)
        self.child.wait()


def run(name: str, command: list[str], env: Mapping[str, str] | None = None) -> str:
    """Runs a program to its end, which must be a good one, and returns what it printed."""
    process = Process(name, command, env)
    try:
        if status := process.child.wait(PATIENCE_SECONDS):
            raise process.failure(f"{name} ended with status {status}")
    finally:
        process.stop()
    return process.log.read_text(errors="replace")


@dataclass
class Server:
    process: Process
    port: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def ready(self, path: str = "/ready") -> "Server":
        self.process.wait_until(f"{path} is 200", lambda: get(self.url + path).status == 200)
        return self

    def metric(self, name: str, label: str = "") -> float:
        return metric(self.url, name, label)

    def ended_transfers(self, outcome: str) -> float:
        """Waits until none is open, since an answer can overtake the counting of its transfer."""
        self.process.wait_until(
            "no transfer is open", lambda: self.metric("baton_kv_transfers_in_flight") == 0
        )
        return self.metric("baton_kv_transfers_total", f'outcome="{outcome}"')

    def imported_tokens(self) -> float:
        return self.metric("baton_prompt_tokens_total", 'source="transfer"')


@dataclass
class Cluster:
    proxy: Server
    prefill: Server
    decode: Server


class ServerTest(unittest.TestCase):
    """Its servers run until the last test of the class has ended."""

    maxDiff = None

    @classmethod
    def start(cls, name: str, command: list[str], env: Mapping[str, str] | None = None) -> Server:
        port = free_port()
        address = ["--host", "127.0.0.1", "--port", str(port)]
        process = Process(f"{cls.__name__}-{name}", command + address, env)
        cls.addClassCleanup(process.stop)
        return Server(process, port)

    @classmethod
    def start_worker(
        cls, name: str, model: str, *flags: str, env: Mapping[str, str] | None = None
    ) -> Server:
        command = [str(BATON), "serve", model, "--device=cpu", "--threads=1", *flags]
        return cls.start(name, command, env)

    @classmethod
    def start_cluster(cls, model: str, *worker_flags: str, api_key: str = "") -> Cluster:
        discovery = free_port()
        # With no fallback, a request that succeeds has been handed off.
        line = "{baton} proxy --discovery-port {discovery} --fallback=false --api-key={key}"
        proxy = cls.start("proxy", words(line, baton=BATON, discovery=discovery, key=api_key))
        flags = [f"--proxy=127.0.0.1:{discovery}", *worker_flags]
        prefill = cls.start_worker("prefill", model, "--role=prefill", *flags).ready()
        decode = cls.start_worker("decode", model, "--role=decode", *flags).ready()
        return Cluster(proxy.ready(), prefill, decode)
