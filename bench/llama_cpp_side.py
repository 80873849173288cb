"""llama.cpp's side of the comparison, driven through its C interface as llama-bench does."""

import ctypes
import math
import platform
import re
import sys
import time
from pathlib import Path
from typing import Any

import llama_cpp
import numpy as np
from workload import Timing, Workload, token_at

# The names of vector instructions in /proc/cpuinfo and in llama.cpp's system-info line.
VECTOR_FEATURES = {
    "avx": "AVX",
    "avx2": "AVX2",
    "fma": "FMA",
    "f16c": "F16C",
    "avx512f": "AVX512",
    "avx512_vnni": "AVX512_VNNI",
    "avx512_bf16": "AVX512_BF16",
    "asimd": "NEON",
    "asimdhp": "FP16_VA",
}


def print_if_error(level: int, text: bytes, _: object) -> None:
    if level == 4:  # GGML_LOG_LEVEL_ERROR
        sys.stderr.write(text.decode(errors="replace"))


log_errors = llama_cpp.llama_log_callback(print_if_error)


def start() -> dict[str, str]:
    """Start llama.cpp and describe it. Refuse a build that wastes this processor."""
    llama_cpp.llama_log_set(log_errors, ctypes.c_void_p())
    llama_cpp.llama_backend_init()
    system_info = llama_cpp.llama_print_system_info().decode()
    if missing := missing_features(system_info, host_features()):
        raise SystemExit(
            f"llama.cpp was built without {', '.join(missing)}, which this processor has; "
            "install it with: pip install --force-reinstall --no-cache-dir "
            "-r bench/requirements.txt"
        )
    return {"llama_cpp_python": llama_cpp.__version__, "system_info": system_info}


def host_features() -> set[str]:
    cpuinfo = Path("/proc/cpuinfo")
    if cpuinfo.exists():
        return set(cpuinfo.read_text().split())
    if platform.machine() == "arm64":
        return {"asimd"}
    raise SystemExit("cannot tell which vector instructions this processor has")


def missing_features(system_info: str, host: set[str]) -> list[str]:
    built = set(re.findall(r"(\w+) = 1", system_info))
    return [name for flag, name in VECTOR_FEATURES.items() if flag in host and name not in built]


class Peer:
    """One GGUF file, loaded."""

    def __init__(self, path: Path) -> None:
        params = llama_cpp.llama_model_default_params()
        params.n_gpu_layers = 0
        self.model: Any = llama_cpp.llama_model_load_from_file(bytes(path), params)
        if not self.model:
            raise SystemExit(f"llama.cpp cannot load {path}")
        self.vocab = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(self.model))
        self.contexts: dict[tuple[Workload, int, bool], Any] = {}
        # A recurrent state cannot be taken back, so each round restores a saved one.
        self.is_recurrent = llama_cpp.llama_model_is_hybrid(self.model)
        self.saved: dict[Any, Any] = {}

    def close(self) -> None:
        self.free_contexts()
        llama_cpp.llama_model_free(self.model)

    def free_contexts(self) -> None:
        self.saved.clear()
        while self.contexts:
            llama_cpp.llama_free(self.contexts.popitem()[1])

    def measure(self, work: Workload, threads: int, flash_attention: bool) -> Timing:
        """The untimed context is computed once, and kept for later rounds."""
        key = (work, threads, flash_attention)
        if key not in self.contexts:
            self.contexts[key] = self.prepare(*key)
        context = self.contexts[key]
        self.rewind(context, work)
        seconds = sum(
            self.step(context, work.streams, range(first, first + work.tokens))
            for first in range(work.context, work.length, work.tokens)
        )
        logits: Any = llama_cpp.llama_get_logits_ith(context, -1)
        return Timing(seconds, int(np.ctypeslib.as_array(logits, (self.vocab,)).argmax()))

    def rewind(self, context: Any, work: Workload) -> None:
        """Leave each stream with only its context."""
        memory: Any = llama_cpp.llama_get_memory(context)
        saved = self.saved.get(context)
        for stream in range(work.streams):
            if not llama_cpp.llama_memory_seq_rm(memory, stream, 0 if saved else work.context, -1):
                raise SystemExit(f"llama.cpp cannot go back to the start of {work}")
            if saved and not llama_cpp.llama_state_seq_set_data(context, saved, len(saved), stream):
                raise SystemExit(f"llama.cpp cannot restore the context of {work}")

    def prepare(self, work: Workload, threads: int, flash_attention: bool) -> Any:
        params = llama_cpp.llama_context_default_params()
        params.n_seq_max = work.streams
        params.n_ctx = work.streams * math.ceil(work.length / 256) * 256  # its unit of padding
        params.n_threads = params.n_threads_batch = threads
        params.flash_attn_type = (
            llama_cpp.LLAMA_FLASH_ATTN_TYPE_ENABLED
            if flash_attention
            else llama_cpp.LLAMA_FLASH_ATTN_TYPE_DISABLED
        )
        context = llama_cpp.llama_init_from_model(self.model, params)
        if not context:
            raise SystemExit(f"llama.cpp cannot make a context for {work}")
        if work.context:
            self.step(context, 1, range(work.context))
            if self.is_recurrent:
                saved = (ctypes.c_uint8 * llama_cpp.llama_state_seq_get_size(context, 0))()
                llama_cpp.llama_state_seq_get_data(context, saved, len(saved), 0)
                self.saved[context] = saved
            memory: Any = llama_cpp.llama_get_memory(context)
            for stream in range(1, work.streams):
                llama_cpp.llama_memory_seq_cp(memory, 0, stream, -1, -1)
            # The copies are made by the next step, which must not be a timed one.
            self.step(context, work.streams, range(work.context, work.context + 1))
        return context

    def step(self, context: Any, streams: int, positions: range) -> float:
        """Compute these positions of every stream. Python's share is not timed."""
        rows = [(stream, position) for stream in range(streams) for position in positions]
        batch: Any = llama_cpp.llama_batch_init(len(rows), 0, 1)
        batch.n_tokens = len(rows)
        for i, (stream, position) in enumerate(rows):
            batch.token[i] = token_at(position + streams - 1 - stream, self.vocab)
            batch.pos[i], batch.n_seq_id[i], batch.seq_id[i][0] = position, 1, stream
            batch.logits[i] = position == positions[-1]
        began = time.perf_counter()
        status = llama_cpp.llama_decode(context, batch)
        llama_cpp.llama_synchronize(context)
        seconds = time.perf_counter() - began
        llama_cpp.llama_batch_free(batch)
        if status != 0:
            raise SystemExit(f"llama_decode failed with status {status}")
        return seconds
