"""Loads Baton and its rivals for one model, on the same cores."""

import hashlib
import inspect
import itertools
import json
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import baton_side
import deepseek_weights
import fp8_weights
import gguf_weights
import ik_llama_cpp_side
import llama_cpp_side
import qwen35_weights
import vllm_side
from engine_rounds import Setting, compare
from engine_rows import (
    IK_4_BITS,
    IK_8_BITS,
    LLAMA_CPP,
    LLAMA_CPP_Q8_0,
    OWN_16_BITS,
    OWN_INT8,
    OWN_ONE_RANK,
    OWN_SHORT_CONTEXT,
    VLLM,
    Row,
)
from workload import WARM_UP, Timing, Workload

GGUF_TYPES = {LLAMA_CPP: ("f16", "bf16"), LLAMA_CPP_Q8_0: ("q8_0",)}
IK_TYPES = {IK_8_BITS: ("Q8_0", "Q8_K_R8"), IK_4_BITS: ("Q4_0", "Q4_K_M", "IQ4_XS")}
# The families that have their own tensor_shapes and convert, by model_type. One that
# llama.cpp can compute in several ways also lists FORMS, which follow the type of the weights.
FAMILIES: dict[str, ModuleType] = {"deepseek_v3": deepseek_weights, "qwen3_5_text": qwen35_weights}


def family_of(folder: Path, usual: ModuleType) -> ModuleType:
    return FAMILIES.get(json.loads((folder / "config.json").read_text())["model_type"], usual)


def converted(
    folder: Path, converter: ModuleType, name: str, write: Callable[[Path], None]
) -> Path:
    """Convert a checkpoint, unless an earlier run has done so with the same converter."""
    sources = [(str(path), path.stat().st_mtime) for path in sorted(folder.resolve().iterdir())]
    key = hashlib.sha256((repr(sources) + inspect.getsource(converter)).encode())
    path = baton_side.CACHE / f"{key.hexdigest()[:16]}-{name}"
    if not path.exists():
        write(path.with_suffix(".partial"))
        path.with_suffix(".partial").rename(path)
    return path


def gguf_file(folder: Path, weights: str) -> Path:
    family = family_of(folder, gguf_weights)
    return converted(folder, family, f"{weights}.gguf", partial(family.convert, folder, weights))


class Sides:
    """Everything that some rows need, warmed up. It all ends with running."""

    def __init__(
        self, running: ExitStack, binary: Path, model: str, cores: list[int], rows: list[Row]
    ) -> None:
        self.running, self.cores = running, cores

        def start(model: str | Path, quantization: str, ranks: int = 1) -> baton_side.Program:
            flags = ["-model", model, "-threads", str(len(cores)), "-quantization", quantization]
            engine = running.enter_context(baton_side.run(binary, *flags, "-ranks", str(ranks)))
            engine.measure(WARM_UP)
            return engine

        own = start(model, "none")
        self.folder, self.engines = Path(own.about["folder"]), {("none", 1): own}
        if any(row.quantization in ("int8", "int4") for row in rows):
            self.engines["int8", 1] = start(model, "int8")
        if any(row.quantization == "int4" for row in rows):
            self.engines["int4", 1] = start(model, "int4")
        if any(row.quantization == "fp8" for row in rows):
            fp8 = converted(
                self.folder, fp8_weights, "fp8", partial(fp8_weights.convert, self.folder)
            )
            self.engines["fp8", 1] = start(fp8, "fp8")
        for ranks in {row.ranks for row in rows} - {1}:
            self.engines["none", ranks] = start(model, "none", ranks)
        usual = [Setting(own.about["dtype"], own.measure)]
        self.settings = {OWN_16_BITS: usual, OWN_ONE_RANK: usual}

        def at_a_tenth(work: Workload) -> Timing:
            return own.measure(replace(work, context=work.context // 10))

        self.settings[OWN_SHORT_CONTEXT] = [Setting(own.about["dtype"], at_a_tenth)]
        if int8 := self.engines.get(("int8", 1)):
            self.settings[OWN_INT8] = [Setting("int8", int8.measure)]
        self.about: dict[str, Any] = {}
        self.loaded: list[llama_cpp_side.Peer] = []

    def add_llama_cpp(self, rival: str) -> None:
        self.about[rival], self.settings[rival] = llama_cpp_side.start(), []
        forms = getattr(family_of(self.folder, gguf_weights), "FORMS", [""])
        for weights in (dtype + form for dtype in GGUF_TYPES[rival] for form in forms):
            peer = llama_cpp_side.Peer(gguf_file(self.folder, weights))
            self.loaded.append(self.running.enter_context(closing(peer)))
            for state, flash in {"on": True, "off": False}.items():
                measure = partial(peer.measure, threads=len(self.cores), flash_attention=flash)
                measure(WARM_UP)
                self.settings[rival].append(Setting(f"{weights}, flash attention {state}", measure))

    def add_ik_llama_cpp(self, rival: str, peer: ik_llama_cpp_side.Installation) -> None:
        files = {w: peer.quantized(gguf_file(self.folder, "f16"), w) for w in IK_TYPES[rival]}
        self.about[rival], self.settings[rival] = peer.describe(files[IK_TYPES[rival][0]]), []
        states = {"on": True, "off": False}
        for (weights, path), repack, flash in itertools.product(files.items(), states, states):
            on_cores = partial(peer.measure, path, threads=len(self.cores))
            measure = partial(on_cores, repack=states[repack], flash_attention=states[flash])
            name = f"{weights}, repacking {repack}, flash attention {flash}"
            self.settings[rival].append(Setting(name, measure))

    def add_vllm(self, installation: vllm_side.Installation, settings: list[str]) -> None:
        programs = installation.start_all(self.running, self.folder, settings, self.cores)
        self.about[VLLM] = {name: p.program.about for name, p in programs.items()}
        self.settings[VLLM] = [Setting(name, p.measure) for name, p in programs.items()]

    def compare(self, row: Row, rounds: int) -> list[dict[str, Any]]:
        for peer in self.loaded:
            peer.free_contexts()
        engine = self.engines[row.quantization, row.ranks]
        return [
            result | {"baton": engine.about, "peer_build": self.about.get(result["peer"])}
            for result in compare(row, engine, self.settings, rounds)
        ]
