"""The files that the benchmarks write: each round for table.py, and the summary to publish."""

import json
import re
import subprocess
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from baton_side import REPOSITORY, build

FOLDER = REPOSITORY / ".cache" / "bench-results"
SUMMARIES = REPOSITORY / "dist" / "bench"
ENGINE_VERSION = 3
# The tokenizer's rows have the format of bench/internal/comparison.
ROWS_VERSION = 1


@dataclass
class Table:
    """The table of bench/internal/summary. A column is a label, and maybe a unit."""

    columns: list[dict[str, str]]
    rows: list[list[str]] = field(default_factory=list)
    title: str = ""


def column(label: str, unit: str = "") -> dict[str, str]:
    return {"label": label, "unit": unit}


def publish(tables: list[Table], name: str = "", model: str = "") -> None:
    """Print tables, and save them as a summary if they are given a name."""
    content = json.dumps({"model": model, "tables": [asdict(table) for table in tables]})
    destination = [str(SUMMARIES), name] if name else []
    subprocess.run([str(build("publish")), *destination], input=content, text=True, check=True)


def engine_file(folder: Path, model: str, threads: int, row: str) -> Path:
    """Each row has its own file, so that runs of different parts add up."""
    return folder / (re.sub(r"[^\w.-]+", "_", f"engine-{model}-{threads}-{row}") + ".json")


def tokenizer_file(folder: Path) -> Path:
    return folder / "tokenizer.json"


def perplexity_file(folder: Path) -> Path:
    return folder / "perplexity.json"


def commit() -> str:
    command = ["git", "describe", "--always", "--dirty"]
    described = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)
    return described.stdout.strip() or "unknown"


def write(path: Path, version: int, content: dict[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"format_version": version} | content, indent=2) + "\n")


def read(path: Path, version: int) -> dict[str, Any]:
    """Return nothing for a part that has not run."""
    if not path.exists():
        return {}
    try:
        content: dict[str, Any] = json.loads(path.read_text())
    except ValueError as error:
        raise SystemExit(f"{path} is not JSON: {error}") from None
    if content.get("format_version") != version:
        raise SystemExit(f"{path} does not have format version {version}; measure it again")
    return content
