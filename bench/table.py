"""Print every speed target beside its measured figure, from the files that the parts wrote.

make bench-table
"""

import argparse
import itertools
import time
from collections.abc import Iterator
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

import reports
from engine_rows import (
    DEFAULT_ROWS,
    DENSE,
    EXPERTS,
    FMA_PEAK,
    LATENT,
    QUANTIZED,
    RECURRENT,
    ROWS,
    THREADS,
    Rival,
    Row,
)

MISSING = "not measured"

# One result for each model and thread count, or None where there is none.
Figures = list[dict[str, Any] | None]


@dataclass(frozen=True)
class Line:
    work: str
    against: str
    reach: str
    measured: str = MISSING
    met: str = MISSING


# The other parts bring their own rows and targets. Each of these stands in
# if none of the rows that were measured starts with its key and has the same rival.
EXPECTED = {
    "First token through": Line("First token through 1P1D", "one colocated worker", "≤ 1.03 ×"),
    "Gap between": Line("Gap between first and second token", "the usual gap", "≤ 2 ×"),
    "KV transfer by `zmq`": Line("KV transfer by `zmq`", "plain TCP", "≥ 0.4 ×"),
    "KV transfer by `zmq` with": Line("KV transfer with a cluster key", "Go's TLS", "≥ 1 ×"),
    "KV transfer by `shm`": Line("KV transfer by `shm`", "memcpy", "≥ 0.4 ×"),
    "Unequal sizes": Line("Unequal sizes: KV transfer", "equal sizes", "≥ 0.8 ×"),
    "Bytes handed off": Line("Bytes handed off: latent, recurrent", "its own size", "≤ 1.05 ×"),
    "gRPC path": Line("gRPC path: streamed requests", "vllm-router", "≥ 1 ×"),
    "Pass-through": Line("Pass-through: streamed requests", "vllm-router", "≥ 1 ×"),
    "Proxy, 10000 open": Line("Proxy, 10000 open streams, none dropped", "", "≤ 1000 MB"),
    "Proxy, prompts": Line("Proxy, ten times the work", "a tenth of it", "≤ 10 ×"),
    "Scheduling, sampling": Line("Scheduling, sampling and serving", "", "≤ 5 %"),
    "Scheduler": Line("Scheduler, ten times the work", "a tenth of it", "≤ 10 ×"),
    "Start to first token": Line("Start to first token", "vLLM's CPU build", "≥ 20 ×"),
    "int4 perplexity": Line("int4 perplexity", "ik_llama.cpp's Q4_K_M", "≤ 1 ×"),
    "Speculation by n-grams": Line("Speculation by n-grams", "Baton without it", "≥ 2 ×"),
    "Speculation by n-grams, editing": Line(
        "Speculation by n-grams, editing and quoting", "llama.cpp's own, at its best", "≥ 1 ×"
    ),
    "Speculation by a draft": Line("Speculation by a draft model", "Baton without it", "≥ 1.2 ×"),
    "Tokenizing 100 KB": Line("Tokenizing 100 KB", "Hugging Face `tokenizers`", "≥ 1.5 ×"),
    "Tokenizing 1 MB": Line("Tokenizing 1 MB without a space", "a tenth of it", "linear"),
}


def verdict(outcomes: list[bool | None]) -> str:
    """Say yes only if everything was measured and met."""
    if all(outcomes):
        return "yes"
    if False in outcomes:
        return f"**no** ({outcomes.count(True)} of {len(outcomes)})" if outcomes[1:] else "**no**"
    return "incomplete" if True in outcomes else MISSING


def cells(figures: Figures, field: str, form: str) -> str:
    if not any(figures):
        return MISSING
    return " / ".join(form.format(figure[field]) if figure else MISSING for figure in figures)


def against_rival(row: Row, rival: Rival, target: float, figures: Figures) -> Line:
    reach = f"≥ {target:g} ×"
    outcomes = [figure["ratio"] >= target if figure else None for figure in figures]
    if rival.or_share and row.limit:
        reach += f", or {rival.or_share:.0%} of {row.limit.name}"
        for i, figure in enumerate(figures):
            if figure and figure[row.limit.share] >= rival.or_share:
                outcomes[i] = True
    return Line(row.name, rival.name, reach, cells(figures, "ratio", "{:.2f}"), verdict(outcomes))


def engine_lines(row: Row, runs: list[list[dict[str, Any]]]) -> Iterator[Line]:
    for rival in row.rivals:
        if rival.target:
            figures = [next((r for r in run if r["peer"] == rival.name), None) for run in runs]
            yield against_rival(row, rival, rival.target, figures)
    if limit := row.limit:
        figures = [run[0] if run else None for run in runs]
        met = verdict([figure[limit.share] >= limit.aim if figure else None for figure in figures])
        measured = cells(figures, limit.share, "{:.0%}")
        if any(figure and figure[FMA_PEAK.share] > figure[limit.share] for figure in figures):
            measured += f"; nearer to {FMA_PEAK.name}: {cells(figures, FMA_PEAK.share, '{:.0%}')}"
        yield Line(row.name, f"measured {limit.name}", f"aim: {limit.aim:.0%}", measured, met)


def targeted_line(row: dict[str, Any]) -> Line:
    unit = "×" if row.get("against") else row["unit"]
    signs = {"at_least": "≥", "at_most": "≤"}
    reach = ", ".join(f"{signs[kind]} {bound:g} {unit}" for kind, bound in row["target"].items())
    digits = 0 if row["result"] >= 100 else 2
    if round(row["result"], digits) in row["target"].values():
        digits += 1  # to show on which side it lies
    measured = f"{row['result']:.{digits}f} {unit}"
    return Line(row["work"], row.get("against", ""), reach, measured, verdict([row["met"]]))


def other_lines(rows: list[dict[str, Any]]) -> list[Line]:
    lines = [targeted_line(row) for row in rows if row["target"]]
    return lines + [
        absent
        for start, absent in EXPECTED.items()
        if not any(line.work.startswith(start) and line.against == absent.against for line in lines)
    ]


class Sources:
    """Reads the parts' files, and says when and at which commits they were written."""

    def __init__(self) -> None:
        self.times: list[float] = []
        self.commits: set[str] = set()

    def read(self, path: Path, version: int, field: str) -> list[dict[str, Any]]:
        if content := reports.read(path, version):
            self.times.append(path.stat().st_mtime)
        if "commit" in content:
            self.commits.add(content["commit"])
        return content.get(field) or []

    def describe(self) -> str:
        if not self.times:
            return "Nothing has been measured."
        first, last = (
            time.strftime("%Y-%m-%d %H:%M", time.gmtime(end(self.times))) for end in (min, max)
        )
        commits = ", ".join(sorted(self.commits)) or "none"
        return f"Measured from {first} to {last} UTC. Commits of engine and tokenizer: {commits}."


def render(folder: Path, serving: list[Path]) -> tuple[reports.Table, str]:
    """Return the table, and a note on where its figures come from."""
    sources, lines = Sources(), list[Line]()
    for key in DEFAULT_ROWS:
        columns = [c for c in itertools.product(ROWS[key].models, THREADS) if ROWS[key].takes(*c)]
        paths = [reports.engine_file(folder, model, threads, key) for model, threads in columns]
        runs = [sources.read(path, reports.ENGINE_VERSION, "results") for path in paths]
        lines += engine_lines(ROWS[key], runs)
    paths = [reports.perplexity_file(folder), reports.tokenizer_file(folder), *serving]
    rows = [row for path in paths for row in sources.read(path, reports.ROWS_VERSION, "rows")]
    lines += other_lines(rows)
    dense, experts, recurrent, latent, quantized = (
        " / ".join(f"{Path(model).name} on {n}" for model, n in itertools.product(models, THREADS))
        for models in (DENSE, EXPERTS, RECURRENT, LATENT, QUANTIZED)
    )
    order = f"The engine's figures are for {dense} threads.\n"
    order += f"With experts or FP8 they are for {experts} threads.\n"
    order += "With two ranks they are for each of these models but SmolLM2, on 2 threads.\n"
    order += f"For int8 prefill and for int4 they are for {quantized} threads.\n"
    order += f"With recurrent layers they are for {recurrent} threads.\n"
    order += f"With latent attention they are for {latent} threads."
    headings = [reports.column(label) for label in ("Work", "Against", "Reach", "Measured", "Met")]
    table = reports.Table(headings, [list(astuple(line)) for line in lines])
    return table, f"{order}\n{sources.describe()}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=reports.FOLDER, metavar="FOLDER")
    parser.add_argument("--serving", type=Path, nargs="*", default=[], metavar="FILE")
    arguments = parser.parse_args()
    table, note = render(arguments.results, arguments.serving)
    reports.publish([table])
    print(f"\n{note}")


if __name__ == "__main__":
    main()
