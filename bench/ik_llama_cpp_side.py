"""ik_llama.cpp's side of the comparisons, through the programs that it builds."""

import json
import os
import re
import subprocess
from pathlib import Path

from baton_side import Stopped
from llama_cpp_side import host_features, missing_features
from workload import Timing, Workload

# Baton keeps its weights in huge pages. With this, and no mapped file, so does the peer.
HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}


class Installation:
    """A folder that holds llama-bench, llama-quantize and llama-perplexity."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def run(self, program: str, *arguments: object) -> "subprocess.CompletedProcess[str]":
        command = [str(self.folder / program), *map(str, arguments)]
        try:
            done = subprocess.run(
                command, capture_output=True, errors="replace", env=os.environ | HUGE_PAGES
            )
        except OSError as error:
            raise SystemExit(f"IK_LLAMA_CPP must be a folder with {program}: {error}") from None
        if done.returncode != 0:
            raise Stopped(f"{command} failed: {done.stderr[-500:]}")
        return done

    def describe(self, model: Path) -> dict[str, str]:
        """Refuse a build that wastes this processor."""
        # With no logits to compare with, this ends as soon as it has described itself.
        log = self.run("llama-perplexity", "-m", model, "--kl-divergence").stderr
        system_info = "".join(re.findall(r"system_info.*", log))
        if missing := missing_features(system_info, host_features()):
            raise SystemExit(
                f"ik_llama.cpp was built without {', '.join(missing)}, which this processor has"
            )
        return {"system_info": system_info}

    def quantized(self, model: Path, weights: str) -> Path:
        """Quantize a 16-bit file by the peer's own recipe, unless an earlier run has."""
        path = model.with_name(f"{model.stem}-ik-{weights}.gguf")
        if not path.exists():
            self.run("llama-quantize", model, path.with_suffix(".partial"), weights)
            path.with_suffix(".partial").rename(path)
        return path

    def measure(
        self, model: Path, work: Workload, threads: int, repack: bool, flash_attention: bool
    ) -> Timing:
        """Its own warm-up is one token, so a prefill counts with the faster of two."""
        assert work.streams == 1 and (work.tokens == 1 or work.length == work.tokens)
        if work.tokens == 1:
            test = ["-p", "0", "-gp", f"{work.context},{work.steps}", "-r", "1"]
        else:
            test = ["-p", str(work.tokens), "-r", "2"]
        test += ["-n", "0", "-rtr", str(int(repack)), "-fa", str(int(flash_attention))]
        done = self.run("llama-bench", "-m", model, "-t", threads, "-mmp", 0, "-o", "json", *test)
        samples = re.search(r'"samples_ns": (\[.*?\])', done.stdout)
        if not samples:
            raise Stopped(f"llama-bench gave no times: {done.stdout[-500:]}")
        return Timing(min(json.loads(samples[1])) / 1e9, token=None)

    def perplexity(self, model: Path, text: Path, window: int, threads: int) -> float:
        done = self.run("llama-perplexity", "-m", model, "-f", text, "-c", window, "-t", threads)
        estimate = re.search(r"Final estimate: .* = ([\d.]+) \+/-", done.stdout + done.stderr)
        if not estimate:
            raise Stopped(f"llama-perplexity gave no estimate: {done.stderr[-500:]}")
        return float(estimate[1])
