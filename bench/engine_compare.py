"""Compare Baton's CPU engine with llama.cpp, ik_llama.cpp and vLLM on the same weights and cores.

    make bench-engine [IK_LLAMA_CPP=FOLDER] [FLAGS="--rows decode-1 int8-decode --threads 1"]

docs/dev/benchmarking.md describes the method. The exit status is 1 if a rival could
not be measured, if a ratio of a full run is below its floor, or if Baton ends
on a token that no rival does.
"""

import argparse
import itertools
import os
import platform
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import baton_side
import dummy_weights
import ik_llama_cpp_side
import reports
import vllm_side
from engine_rows import (
    BANDWIDTH,
    DEFAULT_ROWS,
    FMA_PEAK,
    MODELS,
    QUANTIZED,
    ROWS,
    SHAPES,
    THREADS,
    VLLM,
    Row,
)
from engine_sides import GGUF_TYPES, IK_TYPES, Sides, family_of
from reports import column

# The results of one row against each of its rivals, by the row's key and the thread count.
Measured = dict[tuple[str, int], list[dict[str, Any]]]


def shrunk(row: Row) -> Row:
    work = row.work
    small = replace(
        work, context=min(work.context, 16), steps=min(work.steps, 2), tokens=min(work.tokens, 32)
    )
    return replace(row, name=f"{row.name}, shrunk", work=small, trials=())


def locate(model: str) -> str:
    """Give a shape its weights. Baton finds any other model by itself."""
    if model not in os.listdir(SHAPES):
        return model
    family = family_of(SHAPES / model, dummy_weights)
    dummy_weights.write(SHAPES / model, baton_side.CACHE / model, family.tensor_shapes)
    return str(baton_side.CACHE / model)


def keep_to(cores: list[int]) -> None:
    """Confine this process, and so llama.cpp and any program started later."""
    if sys.platform == "linux":
        for thread in os.listdir("/proc/self/task"):
            with suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread), cores)


def usable_cores() -> list[int]:
    cores = os.sched_getaffinity(0) if sys.platform == "linux" else range(os.cpu_count() or 1)
    return sorted(cores)


def left_out(arguments: argparse.Namespace) -> set[str]:
    """The rivals that the user has not asked for."""
    rivals = set() if arguments.ik_llama_cpp else set(IK_TYPES)
    return rivals if arguments.vllm_settings else rivals | {VLLM}


def measure(
    arguments: argparse.Namespace, binary: Path, model: str, cores: list[int]
) -> Iterator[tuple[str, list[dict[str, Any]]]]:
    rows = {key: shrunk(ROWS[key]) if arguments.quick else ROWS[key] for key in arguments.rows}
    rows = {key: row for key, row in rows.items() if row.takes(model, len(cores))}
    if not rows:
        return
    rivals = {rival.name for row in rows.values() for rival in row.rivals} - left_out(arguments)
    keep_to(cores)
    with ExitStack() as running:
        sides = Sides(running, binary, locate(model), cores, list(rows.values()))
        for rival in rivals & GGUF_TYPES.keys():
            sides.add_llama_cpp(rival)
        for rival in rivals & IK_TYPES.keys():
            sides.add_ik_llama_cpp(rival, ik_llama_cpp_side.Installation(arguments.ik_llama_cpp))
        if VLLM in rivals:
            installation = vllm_side.Installation(arguments.vllm, arguments.tcmalloc)
            sides.add_vllm(installation, arguments.vllm_settings)
        for key, row in rows.items():
            yield key, sides.compare(row, rounds=1 if arguments.quick else 5)


def describe(result: dict[str, Any]) -> str:
    limits = result["limits"]
    return (
        "{name}: {baton_tokens_per_second:.0f} tokens/s, against {peer_tokens_per_second:.0f} "
        "for {peer} ({peer_setting}); same token: {same_token}. "
        "Limits: {0:.0f} GFLOP/s and {1:.1f} GB/s."
    ).format(limits["flops_per_second"] / 1e9, limits["bytes_per_second"] / 1e9, **result)


def summarize(measured: Measured, quantization: str, ranks: int, title: str) -> reports.Table:
    """A row has its share of the limit that it aims at, and of the other if that is higher."""
    kind = (quantization, ranks)
    rows = {key: row for key, row in ROWS.items() if (row.quantization, row.ranks) == kind}
    rows = {key: row for key, row in rows.items() if any(key == ran for ran, _ in measured)}
    rivals = list(dict.fromkeys(rival.name for row in rows.values() for rival in row.rivals))
    limits = [FMA_PEAK, BANDWIDTH]
    columns = [column("Work"), column("Threads"), column("Baton", "tokens/s")]
    columns += [column(f"Against {rival}", "ratio") for rival in rivals]
    columns += [column(f"Share of {limit.name}", "%") for limit in limits]
    table = reports.Table(columns, title=title)
    for (key, row), threads in itertools.product(rows.items(), sorted({t for _, t in measured})):
        if results := measured.get((key, threads)):
            ours = results[0]
            ratios = {result["peer"]: f"{result['ratio']:.2f}" for result in results}
            nearest = max(limits, key=lambda limit: ours[limit.share])
            shown = () if row.work.recurrent_layer else (row.limit, nearest)
            cells = [ours["name"], str(threads), f"{ours['baton_tokens_per_second']:.0f}"]
            cells += [ratios.get(rival, "") for rival in rivals]
            cells += [f"{100 * ours[each.share]:.0f}" if each in shown else "" for each in limits]
            table.rows.append(cells)
    return table


def publish(kind: str, model: str, measured: Measured, quick: bool) -> None:
    tables = [
        summarize(measured, "none", 1, "With 16-bit weights"),
        summarize(measured, "int8", 1, "With int8 weights"),
        summarize(measured, "int4", 1, "With int4 weights"),
        summarize(measured, "fp8", 1, "With FP8 weights"),
        summarize(measured, "none", 2, "With tensor parallelism"),
    ]
    name = f"{kind}-{Path(model).name.lower()}" + ("-quick" if quick else "")
    reports.publish([table for table in tables if table.rows], name, model)


def is_wrong(model: str, row: Row, measured: list[dict[str, Any]]) -> bool:
    """Random or quantized weights leave near ties, which right programs may break differently."""
    if model in os.listdir(SHAPES) or row.quantization != "none":
        return False
    wrong = bool(measured) and not any(result["same_token"] for result in measured)
    if wrong:
        print(f"WRONG: {row.name} ends on a token that no rival ends on", file=sys.stderr)
    return wrong


def describe_host() -> dict[str, Any]:
    cpuinfo = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", cpuinfo.read_text() if cpuinfo.exists() else "")
    return {
        "processor": name[1] if name else platform.machine(),
        "cores": os.cpu_count(),
        "load_average_at_start": os.getloadavg()[0],
    }


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--model",
        nargs="+",
        default=MODELS,
        help="hub names, folders, or names in bench/shapes, which get random weights",
    )
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=DEFAULT_ROWS)
    parser.add_argument("--threads", type=int, nargs="+", default=THREADS)
    parser.add_argument("--quick", action="store_true", help="one small round, to see it work")
    parser.add_argument("--results", type=Path, default=reports.FOLDER, metavar="FOLDER")
    parser.add_argument("--ik-llama-cpp", type=Path, metavar="FOLDER", help="its programs")
    parser.add_argument("--vllm", type=Path, required=True, help="vLLM's Python environment")
    parser.add_argument("--tcmalloc", type=Path, required=True, help="the allocator that it wants")
    parser.add_argument(
        "--vllm-settings",
        nargs="*",
        choices=vllm_side.SETTINGS,
        default=vllm_side.likely_best(),
        help="what vLLM may pick from; none leaves it out",
    )
    arguments = parser.parse_args()
    if not 1 <= min(arguments.threads) <= max(arguments.threads) <= len(usable_cores()):
        parser.error(f"--threads must be from 1 to {len(usable_cores())}, the cores at hand")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    cores, failed = usable_cores(), False
    run = {"commit": reports.commit(), "host": describe_host()}
    if not arguments.quick:  # if this run is cut short, no earlier figure may stand in for it
        for part in itertools.product(arguments.model, arguments.threads, arguments.rows):
            reports.engine_file(arguments.results, *part).unlink(missing_ok=True)
    binary = baton_side.build("engine")
    for model in arguments.model:
        measured: Measured = {}
        for threads in arguments.threads:
            print(f"\n{model}, threads: {threads}", flush=True)
            for key, results in measure(arguments, binary, model, cores[:threads]):
                measured[key, threads] = results
                print(*map(describe, results), sep="\n", flush=True)
                wanted = [r for r in ROWS[key].rivals if r.name not in left_out(arguments)]
                failed |= len(results) < len(wanted)
                if not arguments.quick:
                    failed |= any(result["ratio"] < result["floor"] for result in results)
                    failed |= is_wrong(model, ROWS[key], results)
                    path = reports.engine_file(arguments.results, model, threads, key)
                    content = run | {"model": model, "threads": threads, "results": results}
                    reports.write(path, reports.ENGINE_VERSION, content)
        quantized = {at: r for at, r in measured.items() if ROWS[at[0]].models == QUANTIZED}
        others = {at: r for at, r in measured.items() if at not in quantized}
        for kind, figures in {"engine": others, "quantized": quantized}.items():
            if figures:
                publish(kind, model, figures, arguments.quick)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
