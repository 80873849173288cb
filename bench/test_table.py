"""The table must never show a figure or a verdict that was not measured."""

import itertools
import tempfile
import unittest
from pathlib import Path
from typing import Any

import reports
import table
from engine_rows import LLAMA_CPP, MODELS, THREADS, VLLM


class Table(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.serving = self.folder / "serving.json"

    def lines(self) -> list[list[str]]:
        return table.render(self.folder, [self.serving])[0].rows

    def line(self, work: str, against: str) -> list[str]:
        (found,) = (line[2:] for line in self.lines() if line[:2] == [work, against])
        return found

    def save_engine(self, row: str, *figures: tuple[float, float]) -> None:
        columns = itertools.product(MODELS, THREADS)
        for (model, threads), (ratio, share) in zip(columns, figures, strict=False):
            result = {"peer": LLAMA_CPP, "ratio": ratio, "share_of_bandwidth": share}
            result["share_of_fma_peak"] = 0.1
            path = reports.engine_file(self.folder, model, threads, row)
            reports.write(path, reports.ENGINE_VERSION, {"results": [result]})

    def test_nothing_measured(self) -> None:
        self.assertEqual({tuple(line[3:]) for line in self.lines()}, {(table.MISSING,) * 2})

    def test_bandwidth_can_meet_only_the_target_of_one_stream(self) -> None:
        for row in ("decode-1", "decode-16"):
            self.save_engine(row, (2.5, 0.5), (1.4, 0.9), (1.5, 0.85), (2.6, 0.8))
        one, many = "Decode, one stream", "Decode, 16 streams at context 512"
        self.assertEqual(self.line(one, LLAMA_CPP)[1:], ["2.50 / 1.40 / 1.50 / 2.60", "yes"])
        self.assertEqual(self.line(many, LLAMA_CPP)[2], "**no** (2 of 4)")
        self.assertEqual(
            self.line(one, "measured memory bandwidth"),
            ["aim: 85%", "50% / 90% / 85% / 80%", "**no** (2 of 4)"],
        )

    def test_a_partial_run_meets_nothing(self) -> None:
        self.save_engine("decode-1", (2, 0.9), (2, 0.9), (2, 0.9))
        work = "Decode, one stream"
        self.assertEqual(
            self.line(work, LLAMA_CPP)[1:], ["2.00 / 2.00 / 2.00 / not measured", "incomplete"]
        )
        self.assertEqual(self.line(work, VLLM)[1:], [table.MISSING] * 2)

    def test_every_serving_row_with_a_target_is_shown(self) -> None:
        shm = "KV transfer by `shm`"
        rows: list[dict[str, Any]] = [
            {"work": shm, "against": "memcpy", "result": 0.3, "target": {"at_least": 0.4}},
            {"work": "New", "unit": "ms", "result": 0.5, "target": {"at_most": 1}},
            {"work": "Aside", "unit": "ms", "result": 9, "target": {}},
        ]
        rows = [row | {"met": row["work"] != shm} for row in rows]
        reports.write(self.serving, reports.ROWS_VERSION, {"rows": rows})
        self.assertEqual(self.line(shm, "memcpy"), ["≥ 0.4 ×", "0.30 ×", "**no**"])
        self.assertEqual(self.line("New", ""), ["≤ 1 ms", "0.50 ms", "yes"])
        self.assertEqual(self.line("KV transfer by `zmq`", "plain TCP")[2], table.MISSING)
        self.assertNotIn("Aside", [line[0] for line in self.lines()])

    def test_another_format_is_refused(self) -> None:
        reports.write(self.serving, reports.ROWS_VERSION + 1, {"rows": []})
        with self.assertRaisesRegex(SystemExit, "format version"):
            self.lines()
