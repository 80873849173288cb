"""Compare the perplexity of Baton's int8 and int4 with that of ik_llama.cpp's formats.

    make bench-perplexity IK_LLAMA_CPP=FOLDER [FLAGS="--model ..."]

docs/dev/benchmarking.md describes the method. The exit status is 1 if the two
disagree at 16 bits, which would mean that they were not given the same tokens.
"""

import argparse
import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import baton_side
import gguf_for_server
import gguf_weights
import reports
import tokenizers
from engine_compare import usable_cores
from engine_sides import converted
from ik_llama_cpp_side import Installation
from reports import Table, column

# This is on every Debian and Ubuntu system, and never changes.
TEXT = Path("/usr/share/common-licenses/GPL-3")
WINDOW = 512
MOST_DISAGREEMENT = 0.005
BATON_16, PEER_16, RIVAL = "Baton at 16 bits", "ik_llama.cpp's F16", "ik_llama.cpp's Q4_K_M"

# The bytes of weights, and the perplexity.
Figure = tuple[int, float]


def baton_perplexity(engine: baton_side.Program) -> float:
    """Like the peer, score only the second half of each whole window."""
    tokenizer = tokenizers.Tokenizer.from_file(f"{engine.about['folder']}/tokenizer.json")
    ids = tokenizer.encode(TEXT.read_text(), add_special_tokens=False).ids
    windows = [ids[first : first + WINDOW] for first in range(0, len(ids) - WINDOW + 1, WINDOW)]
    losses = [engine.ask({"score": {"tokens": w, "first": WINDOW // 2 + 1}}) for w in windows]
    return math.exp(sum(losses) / len(losses))


def measure(model: str, peer: Installation) -> Iterator[tuple[str, Figure]]:
    binary, threads, folder = baton_side.build("engine"), len(usable_cores()), Path()
    for name, quantization in {BATON_16: "none", "int8": "int8", "int4": "int4"}.items():
        with baton_side.run(binary, "-model", model, "-quantization", quantization) as engine:
            folder = Path(engine.about["folder"])
            yield name, (engine.about["weight_bytes"], baton_perplexity(engine))
    write = partial(
        gguf_weights.convert, folder, "f16", add_tokenizer=gguf_for_server.add_tokenizer
    )
    whole = converted(folder, gguf_weights, "f16-with-tokenizer.gguf", write)
    files = {f"ik_llama.cpp's {w}": peer.quantized(whole, w) for w in ("Q8_0", "Q4_K_M", "Q4_0")}
    for name, path in ({PEER_16: whole} | files).items():
        yield name, (path.stat().st_size, peer.perplexity(path, TEXT, WINDOW, threads))


def compare(model: str, peer: Installation) -> tuple[Table, dict[str, Any]]:
    figures = dict(measure(model, peer))
    ours, theirs = figures[BATON_16][1], figures[PEER_16][1]
    if not abs(ours / theirs - 1) <= MOST_DISAGREEMENT:
        raise SystemExit(f"{model}: at 16 bits Baton has {ours} and ik_llama.cpp {theirs}")
    columns = [column("Weights"), column("Size", "MB"), column("Perplexity")]
    table = Table([*columns, column("Above 16 bits", "%")], title=Path(model).name)
    for name, (size, perplexity) in figures.items():
        above = 100 * (perplexity / ours - 1)
        table.rows.append([name, f"{size / 1e6:.0f}", f"{perplexity:.2f}", f"{above:.1f}"])
    ratio = figures["int4"][1] / figures[RIVAL][1]
    row = {"work": f"int4 perplexity: {Path(model).name}", "against": RIVAL, "result": ratio}
    return table, row | {"target": {"at_most": 1}, "met": ratio <= 1}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", nargs="+", default=[baton_side.SMOLLM2])
    parser.add_argument("--ik-llama-cpp", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--results", type=Path, default=reports.FOLDER, metavar="FOLDER")
    arguments = parser.parse_args()
    path = reports.perplexity_file(arguments.results)
    path.unlink(missing_ok=True)
    results = [compare(model, Installation(arguments.ik_llama_cpp)) for model in arguments.model]
    reports.publish([table for table, _ in results], "perplexity")
    content = {"commit": reports.commit(), "rows": [row for _, row in results]}
    reports.write(path, reports.ROWS_VERSION, content)


if __name__ == "__main__":
    main()
