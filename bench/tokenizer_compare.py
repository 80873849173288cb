"""Compare Baton's tokenizer with Hugging Face's on one thread.

    make bench-tokenizer

docs/dev/benchmarking.md describes the method. The exit status is 1 if any ids differ.
"""

import argparse
import json
import os
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import baton_side
import reports
import tokenizers
from baton_side import Program
from reports import Table, column

ROUNDS = 5
TARGET = 1.5
# Ten times the text may take this much longer: a fifth is allowed for caches and noise.
LINEAR_GROWTH = 12
LICENSES = [
    Path("/usr/share/common-licenses", name)
    for name in ("GPL-3", "LGPL-2.1", "GFDL-1.3", "MPL-2.0")
]
QWEN_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def with_qwens_rules(spec: str) -> str:
    """Keep the vocabulary, and normalize and cut words as Qwen does."""
    split = {"type": "Split", "pattern": {"Regex": QWEN_PATTERN}, "behavior": "Isolated"}
    spell = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": False}
    steps = [split | {"invert": False}, spell | {"trim_offsets": False}]
    cutting = {"type": "Sequence", "pretokenizers": steps}
    return json.dumps(json.loads(spec) | {"normalizer": {"type": "NFC"}, "pre_tokenizer": cutting})


def peer_encode(spec: str, text: str) -> tuple[list[float], list[int]]:
    """As bench/encode, by the peer's fastest call, which tracks no offsets."""
    tokenizer, seconds = tokenizers.Tokenizer.from_str(spec), []
    for _ in range(2):
        began = time.perf_counter()
        encodings = tokenizer.encode_batch_fast([text], add_special_tokens=False)
        seconds.append(time.perf_counter() - began)
    return seconds, encodings[0].ids


def compare(baton: Program, spec: str, text: str) -> list[tuple[float, float]]:
    """Return both sides' median seconds for a fresh tokenizer, and then for a used one."""
    ours, theirs = [], []
    for _ in range(ROUNDS):
        answer = baton.ask({"tokenizer": spec, "text": text})
        seconds, ids = peer_encode(spec, text)
        if ids != answer["ids"]:
            raise SystemExit("the two sides give different ids")
        ours.append(answer["seconds"])
        theirs.append(seconds)
    return [
        (statistics.median(s[i] for s in ours), statistics.median(s[i] for s in theirs))
        for i in range(2)
    ]


def cells(rules: str, text: str, ours: float, theirs: float) -> list[str]:
    return [rules, text, f"{ours * 1e3:.1f}", f"{theirs * 1e3:.1f}", f"{theirs / ours:.2f}"]


def on_prose(baton: Program, spec: str, prose: str, table: Table) -> Iterator[dict[str, Any]]:
    for rules, variant in {"SmolLM2": spec, "Qwen": with_qwens_rules(spec)}.items():
        timed = compare(baton, variant, prose)
        for text, (ours, theirs) in zip(("new text", "the same again"), timed, strict=True):
            table.rows.append(cells(rules, f"100 KB of prose, {text}", ours, theirs))
            yield {
                "work": f"Tokenizing 100 KB, one thread: {rules}'s rules, {text}",
                "against": "Hugging Face `tokenizers`",
                "result": theirs / ours,
                "target": {"at_least": TARGET},
                "met": theirs / ours >= TARGET,
            }


def on_one_word(baton: Program, spec: str, word: str, table: Table) -> dict[str, Any]:
    seconds = []
    for size, length in {"100 KB": 100_000, "1 MB": 1_000_000}.items():
        ours, theirs = compare(baton, spec, word[:length])[0]
        table.rows.append(cells("SmolLM2", f"{size} without a space", ours, theirs))
        seconds.append(ours)
    return {
        "work": "Tokenizing 1 MB without a space: time",
        "against": "a tenth of it",
        "result": seconds[1] / seconds[0],
        "target": {"at_most": LINEAR_GROWTH},
        "met": seconds[1] / seconds[0] <= LINEAR_GROWTH,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=reports.FOLDER, metavar="FOLDER")
    path = reports.tokenizer_file(parser.parse_args().results)
    path.unlink(missing_ok=True)
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    prose = "".join(licence.read_text() for licence in LICENSES)[:100_000]
    word = "".join(filter(str.isalpha, prose)) * 20
    times = [column("Baton", "ms"), column("`tokenizers`", "ms"), column("Speed-up", "ratio")]
    table = Table([column("Splitting rules"), column("Text"), *times])
    with baton_side.run(baton_side.build("encode"), "-model", baton_side.SMOLLM2) as baton:
        spec = Path(baton.about["folder"], "tokenizer.json").read_text()
        rows = [*on_prose(baton, spec, prose, table), on_one_word(baton, spec, word, table)]
    reports.publish([table], "tokenizer", baton_side.SMOLLM2)
    content = {"commit": reports.commit(), "tokenizers": tokenizers.__version__, "rows": rows}
    reports.write(path, reports.ROWS_VERSION, content)


if __name__ == "__main__":
    main()
