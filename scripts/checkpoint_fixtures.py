"""Write the fixtures of internal/model/checkpoint with real torch and safetensors.

Every folder holds the same tensors in another format. Element i of each tensor has the
value i, plus the start noted beside it, so the Go tests need no table of expected bytes.

    python scripts/checkpoint_fixtures.py
"""

import json
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path

import torch
from safetensors.torch import save_file

TESTDATA = Path(__file__).resolve().parent.parent / "internal/model/checkpoint/testdata"

Tensors = dict[str, torch.Tensor]
Saver = Callable[[Tensors, Path], None]


def state_dict() -> Tensors:
    """Return tensors with the quirks of real checkpoints: ties, views, odd types."""
    embed = torch.arange(12, dtype=torch.float32).reshape(4, 3)
    tensors = OrderedDict(
        embed=embed,
        tied=embed,
        view=embed[2:],  # starts at 6
        half=torch.arange(6, dtype=torch.float16).reshape(2, 3),
        brain=torch.nn.Parameter(torch.arange(4, dtype=torch.bfloat16)),
        column=torch.arange(3, dtype=torch.float32).reshape(1, 3).t(),
        steps=torch.arange(2, dtype=torch.int64),
        scalar=torch.tensor(0.0),
        empty=torch.zeros(0, 3),
    )
    # Module.state_dict sets this attribute, and it is pickled along with the tensors.
    vars(tensors)["_metadata"] = OrderedDict({"": {"version": 1}})
    return tensors


def save_safetensors(tensors: Tensors, path: Path) -> None:
    copies = {name: tensor.detach().contiguous().clone() for name, tensor in tensors.items()}
    save_file(copies, path, metadata={"format": "pt"})


def save_legacy(tensors: Tensors, path: Path) -> None:
    torch.save(tensors, path, _use_new_zipfile_serialization=False)


def save_protocol4(tensors: Tensors, path: Path) -> None:
    torch.save(tensors, path, pickle_protocol=4)


def fixture_path(folder: str, name: str) -> Path:
    (TESTDATA / folder).mkdir(parents=True, exist_ok=True)
    return TESTDATA / folder / name


def save_shards(folder: str, name: str, save: Saver) -> None:
    stem, extension = name.split(".")
    items = list(state_dict().items())
    weight_map: dict[str, str] = {}
    for number, part in enumerate((dict(items[:4]), dict(items[4:])), start=1):
        shard = f"{stem}-{number:05}-of-00002.{extension}"
        save(part, fixture_path(folder, shard))
        weight_map |= dict.fromkeys(part, shard)
    index = json.dumps({"metadata": {}, "weight_map": weight_map}, indent=2)
    fixture_path(folder, f"{name}.index.json").write_text(index + "\n")


def main() -> None:
    save_safetensors(state_dict(), fixture_path("safetensors", "model.safetensors"))
    torch.save(state_dict(), fixture_path("zip", "pytorch_model.bin"))
    save_protocol4(state_dict(), fixture_path("zip-protocol4", "pytorch_model.bin"))
    save_legacy(state_dict(), fixture_path("legacy", "pytorch_model.bin"))
    save_shards("safetensors-shards", "model.safetensors", save_safetensors)
    save_shards("zip-shards", "pytorch_model.bin", torch.save)

    unusual = {
        "transposed": torch.arange(6, dtype=torch.float32).reshape(2, 3).t(),
        "float8": torch.zeros(2, 2, dtype=torch.float8_e4m3fn),
    }
    torch.save(unusual, fixture_path("unusual", "pytorch_model.bin"))
    torch.save(torch.nn.Linear(1, 1), fixture_path("whole-module", "pytorch_model.bin"))


if __name__ == "__main__":
    main()
